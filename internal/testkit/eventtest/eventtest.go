// Package eventtest is what the tests of the outbox and of its transports share: a
// component that emits, one that receives, and a publisher that takes notes.
package eventtest

import (
	"context"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

// Patience is how long a test waits for what must happen.
const Patience = time.Minute

const potsManifest = `
namespace: tea
name: pots
entity: {associated: true, properties: {pours: {type: integer}}}
operations:
  pour: {once: true, concurrency: retry, errors: [EMPTY]}
  pourAll: {concurrency: retry}
`

// Pot is the entity of [Pots].
type Pot struct {
	Pours int `json:"pours"`
}

// Poured is the payload of tea.pots.poured. N counts a pot's pours from 1.
type Poured struct {
	N int `json:"n"`
}

// Script runs in a handler, in place of emitting [Poured].
type Script = func(context.Context) error

// Pots is the component that emits.
type Pots struct {
	*operation.Component
	Store                 event.Store
	PourOne, PourAll, Run *operation.Operation[Script, struct{}]
}

// NewPots returns an instance that has not been started.
func NewPots(db *mongo.Database, config operation.Config) *Pots {
	p := &Pots{Component: operation.NewComponent(db, mustParse(potsManifest), config), Store: event.Open(db, "tea_pots"+event.Suffix)}
	p.PourOne = operation.Transition(p.Component, "pour", func(ctx context.Context, pot *Pot, script Script) (struct{}, error) {
		if pot.Pours++; script != nil {
			return struct{}{}, script(ctx)
		}
		return struct{}{}, outbox.Emit(ctx, "poured", Poured{pot.Pours})
	})
	p.PourAll = operation.TransitionOfEntries(p.Component, "pourAll", func(ctx context.Context, _ []*Pot, script Script) (struct{}, error) {
		return struct{}{}, script(ctx)
	})
	p.Run = operation.StatelessEffect(p.Component, "run", func(ctx context.Context, script Script) (struct{}, error) {
		return struct{}{}, script(ctx)
	})
	return p
}

func mustParse(text string) *manifest.Manifest {
	m, err := manifest.Parse([]byte(text))
	if err != nil {
		panic(err)
	}
	return m
}

// StartPots returns an instance that runs until the test ends.
func StartPots(t testing.TB, db *mongo.Database) *Pots {
	return Start(t, NewPots(db, operation.Config{}))
}

// Pour makes one call to each of the pots in turn.
func (p *Pots) Pour(t testing.TB, pots ...string) {
	t.Helper()
	for _, pot := range pots {
		if _, err := p.PourOne.Call(t.Context(), operation.Request{ID: chain.New(), Entry: pot}, nil); err != nil {
			t.Errorf("pour %s: %v", pot, err)
		}
	}
}

// PourMany pours each of the pots "0", "1" and so on several times, the pots side by side.
func (p *Pots) PourMany(t testing.TB, pots, times int) {
	var callers sync.WaitGroup
	for pot := range pots {
		callers.Go(func() {
			for range times {
				p.Pour(t, strconv.Itoa(pot))
			}
		})
	}
	callers.Wait()
}

// AwaitBacklog waits until so many events are unpublished, and so many of those parked.
func (p *Pots) AwaitBacklog(t testing.TB, pending, parked int64) {
	t.Helper()
	Await(t, "the backlog", func() bool {
		backlog, err := p.Store.Backlog(t.Context())
		return err == nil && backlog.Pending == pending && backlog.Parked == parked
	})
}

// Service is a component, a relay or a consumer.
type Service interface {
	Start(context.Context) error
	Stop(context.Context) error
}

// Start runs a service until the test ends.
func Start[S Service](t testing.TB, service S) S {
	t.Helper()
	require.NoError(t, service.Start(t.Context()))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		require.NoError(t, service.Stop(ctx))
	})
	return service
}

// NewRelay returns a relay that has not been started.
func NewRelay(t testing.TB, source outbox.Source, publisher outbox.Publisher, config outbox.Config) *outbox.Relay {
	t.Helper()
	relay, err := outbox.NewRelay(source, publisher, config)
	require.NoError(t, err)
	return relay
}

// Await waits for a state of a server, which gives no signal.
func Await(t testing.TB, what string, reached func() bool) {
	t.Helper()
	require.Eventually(t, reached, Patience, 10*time.Millisecond, "waited in vain for %s", what)
}

// Receive waits for a signal.
func Receive[T any](t testing.TB, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatal("waited in vain for a signal")
	}
	return value
}
