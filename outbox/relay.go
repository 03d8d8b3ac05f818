package outbox

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/otel/metric"

	"github.com/oncebox/oncebox/internal/background"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/mongostore"
)

// ErrBusy means that another relay is at work on the outbox, and will send what is in it.
var ErrBusy = errors.New("another relay holds the outbox")

// Outbox is the events of one box or component. It has no use but to be given to a relay.
type Outbox call.Outbox

// Source is an *operation.Component or an *inbox.Box.
type Source interface {
	// Outbox returns nil if the source has no database.
	Outbox() *Outbox
}

// Relay publishes the events of one source. Run one in every instance: one at
// a time holds the outbox's lease and sends for all, and the rest stand by.
//
// Order does not rest on the lease. Any relay sends an event only after those
// before it in its stream were published, so one that was paused and has lost
// its lease unawares can repeat an event, but never bring one forward.
type Relay struct {
	service   *call.Service
	store     event.Store
	publisher Publisher
	config    Config
	attempts  metric.Int64Counter
	worker    background.Worker
}

// NewRelay returns a relay that has not touched the database yet. It logs and
// reports through the source's logger and providers.
func NewRelay(source Source, publisher Publisher, config Config) (*Relay, error) {
	if source == nil || source.Outbox() == nil || publisher == nil {
		return nil, errors.New("outbox: a relay needs a source that has a database, and a publisher")
	}
	config, err := config.withDefaults()
	if err != nil {
		return nil, fmt.Errorf("outbox: %w", err)
	}
	service := (*call.Outbox)(source.Outbox()).Service()
	reportAwaited(service, publisher)
	return &Relay{service: service, store: service.Outbox.Rows(), publisher: publisher, config: config, attempts: attemptCounter(service)}, nil
}

// reportAwaited logs the publisher's receivers that wait in vain. It refuses
// none, since a handler may emit an event that its manifest does not list.
func reportAwaited(service *call.Service, publisher Publisher) {
	receivers, inProcess := publisher.(interface{ Labels() []string })
	if !inProcess || service.CheckAwaited == nil {
		return
	}
	for _, label := range receivers.Labels() {
		if err := service.CheckAwaited(label); err != nil {
			service.Log.Error().Err(err).Msg("a receiver will never fire")
		}
	}
}

// Start prepares the outbox and relays in the background until Stop. ctx bounds only the start.
func (r *Relay) Start(ctx context.Context) error {
	return r.worker.Start(func() (background.Work, error) { return r.serve, r.prepare(ctx) })
}

// Stop waits for the events that are with the publisher, marks them, and hands
// the lease on. If ctx ends first they are cut short, and will be sent again.
func (r *Relay) Stop(ctx context.Context) error {
	if err := r.worker.Stop(ctx); err != nil {
		return fmt.Errorf("the relay of %s was cut short: %w", r.store.Name(), err)
	}
	return nil
}

// Pass goes through the outbox once, for tests and jobs that run no relay in the
// background, and returns how many events it published. An event that fails is
// marked as usual, and the error is the first such failure.
func (r *Relay) Pass(ctx context.Context) (published int, err error) {
	ctx = mongostore.Outside(ctx)
	if err := r.prepare(ctx); err != nil {
		return 0, err
	}
	err = r.withLease(ctx, func(lease *lease) error {
		term := r.newTerm(lease, true)
		err := term.work(ctx, ctx)
		published = term.published
		return errors.Join(err, term.firstFailure, ctx.Err())
	})
	return published, err
}

func (r *Relay) prepare(ctx context.Context) error {
	ctx = mongostore.Outside(ctx)
	err := r.service.Store.Start(ctx)
	if err == nil {
		err = mongostore.Persist(ctx, r.store.CreateIfMissing)
	}
	if err == nil {
		err = r.service.Store.CreateKeyed(ctx, r.service.Namespace(event.Suffix))
	}
	if err == nil {
		err = r.store.Prepare(ctx)
	}
	if err != nil {
		return fmt.Errorf("the relay of %s cannot start: %w", r.store.Name(), err)
	}
	return nil
}

// serve works whenever it can get the lease, for as long as it is wanted.
func (r *Relay) serve(life, wanted context.Context) {
	defer r.observeBacklog()()
	// A sweep goes on where it left off, or short terms would never reach the last streams.
	var swept string
	for wanted.Err() == nil {
		err := r.withLease(life, func(lease *lease) error {
			// The indexes may have been dropped since the start.
			if err := r.store.Prepare(wanted); err != nil {
				return err
			}
			term := r.newTerm(lease, false)
			term.sweep.after = swept
			defer func() { swept = term.sweep.after }()
			return term.work(life, wanted)
		})
		pause := r.config.Lease / beatsPerLease
		if err != nil && !errors.Is(err, ErrBusy) && wanted.Err() == nil {
			r.service.Log.Warn().Err(err).Msg("the relay stands back")
			pause *= 2 // so that a relay which fares better gets there first
		}
		background.Sleep(wanted, pause)
	}
}
