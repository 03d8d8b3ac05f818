package outbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/background"
)

// beatsPerLease is how often, in one lease, its holder renews it and the others ask for it.
const beatsPerLease = 5

var errLeaseLost = errors.New("the relay could not renew its lease in time")

// lease is one unbroken hold on the outbox. Once it has lapsed it stays so:
// another relay, or an operator, may since have dealt with the rows in hand.
type lease struct {
	relay *Relay
	owner string
	until atomic.Pointer[time.Time]
}

// withLease runs work under the lease, or returns [ErrBusy].
func (r *Relay) withLease(ctx context.Context, work func(*lease) error) error {
	l := &lease{relay: r, owner: string(chain.New())}
	if err := l.renew(ctx); err != nil {
		return err
	}
	keeping, stop := context.WithCancel(ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() {
		for background.Sleep(keeping, r.config.Lease/beatsPerLease) && l.valid() {
			if err := l.renew(keeping); errors.Is(err, ErrBusy) {
				l.until.Store(new(time.Time))
			}
		}
	})
	defer func() {
		stop()
		keeper.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = r.store.Release(ctx, l.owner) // otherwise it runs out
	}()
	return work(l)
}

func (l *lease) renew(ctx context.Context) error {
	length := l.relay.config.Lease
	// Counted from before the request, so it ends here no later than on the server.
	until := time.Now().Add(length)
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	switch held, err := l.relay.store.Lease(ctx, l.owner, length); {
	case err != nil:
		return err
	case !held:
		return ErrBusy
	case l.until.Load() == nil || l.valid():
		l.until.Store(&until)
	}
	return nil
}

func (l *lease) valid() bool { return time.Now().Before(*l.until.Load()) }
