package tracked_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

type voucher struct {
	ID      bson.ObjectID `bson:"_id"`
	Account string        `bson:"account"`
}

func (s *shop) topUp(id string) {
	assert.NoError(s.t, errorOf(s.plain.UpdateOne(context.Background(), byID(id), bson.M{"$inc": bson.M{"balance": 1}})))
}

func TestPromiseACallDoesNotCommitOnASnapshotOlderThanItself(t *testing.T) {
	var armed atomic.Bool
	var held atomic.Int64
	reached, release := make(chan struct{}), make(chan struct{})
	monitor := &event.CommandMonitor{
		Started: func(_ context.Context, e *event.CommandStartedEvent) {
			if e.CommandName == "find" && e.Command.Lookup("startTransaction").Type != 0 && armed.CompareAndSwap(true, false) {
				held.Store(e.RequestID)
			}
		},
		Succeeded: func(_ context.Context, e *event.CommandSucceededEvent) {
			if e.RequestID == held.Load() {
				close(reached)
				<-release
			}
		},
	}
	s := openShop(t, oncetest.Connect(t, oncetest.Database(t), options.Client().SetMonitor(monitor)), inbox.Config{})
	insert(t, s.plain, Account{ID: "a"})
	balance := func(meanwhile func()) int64 {
		seen, err := ask(s, chain.New(), func(ctx context.Context) (int64, error) {
			defer meanwhile()
			return must(s.accounts.Get(ctx, "a")).Balance, nil
		})
		assert.NoError(t, err)
		return seen
	}
	for range 2 { // two lost races make the account contended
		balance(sync.OnceFunc(func() { s.topUp("a") }))
	}
	armed.Store(true)
	var calls sync.WaitGroup
	calls.Go(func() { balance(func() {}) })
	<-reached
	s.topUp("a")
	calls.Go(func() { assert.EqualValues(t, 3, balance(func() {})) })
	time.Sleep(50 * time.Millisecond)
	close(release)
	calls.Wait()
}

// In MongoDB's own transactions, writing the account keeps two calls from both finding no voucher.
func TestAQueryIsNoOlderThanTheDocumentsReadWithIt(t *testing.T) {
	for name, way := range map[string]struct{ findFirst, driver bool }{
		"get, then find": {}, "find, then get": {findFirst: true}, "find, the driver, then get": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			issuer := func(s *shop) func(id string, afterFind func()) error {
				vouchers := track[voucher](s, s.db.Collection("vouchers"))
				return func(id string, afterFind func()) error {
					return s.try(func(ctx context.Context) error {
						if !way.findFirst {
							must(s.accounts.Get(ctx, id))
						}
						if _, err := vouchers.FindOne(ctx, bson.M{"account": id}); !errors.Is(err, inbox.ErrNotFound) {
							return errors.Join(err, errRefused)
						}
						if afterFind(); way.driver {
							must(s.plain.CountDocuments(ctx, byID(id)))
						}
						must(s.accounts.Get(ctx, id)).Moves++
						return vouchers.Insert(ctx, &voucher{Account: id})
					})
				}
			}
			s := newShop(t, Account{ID: "a"}, Account{ID: "b"})
			here, there := issuer(s), issuer(s.another())
			require.ErrorIs(t, here("a", sync.OnceFunc(func() { assert.NoError(t, there("a", func() {})) })), errRefused)

			var calls, found sync.WaitGroup
			found.Add(16)
			for range 16 {
				calls.Go(func() {
					if err := here("b", sync.OnceFunc(func() { found.Done(); found.Wait() })); err != nil {
						assert.ErrorIs(t, err, errRefused)
					}
				})
			}
			calls.Wait()
			require.Equal(t, 2, count(t, s.db.Collection("vouchers")))
		})
	}
}

func TestARefusalAfterAnInsertSettlesOnABusyDocument(t *testing.T) {
	s := newShop(t, Account{ID: "a"})
	vouchers := track[voucher](s, s.db.Collection("vouchers"))
	runs := 0
	require.ErrorIs(t, s.try(func(ctx context.Context) error {
		inside.NoError(vouchers.Insert(ctx, &voucher{}))
		must(s.accounts.Get(ctx, "a"))
		if runs++; runs < 10 {
			s.topUp("a")
		}
		return errRefused
	}), errRefused)
	require.Equal(t, 2, runs)
}

func TestAnIDPastTheLimitsIsRefused(t *testing.T) {
	s := newShop(t)
	var deep any = 1
	for range 250 {
		deep = bson.M{"a": deep}
	}
	for _, id := range []any{deep, string(make([]byte, 17<<10))} {
		_, err := ask(s, chain.New(), func(ctx context.Context) (*Account, error) { return s.accounts.Get(ctx, id) })
		require.ErrorIs(t, err, inbox.ErrTooLarge)
		require.ErrorContains(t, err, "16384 bytes and 100 levels")
	}
}

func TestAUniqueValuePassesBetweenTwoUpdatedDocuments(t *testing.T) {
	s := newShop(t, Account{ID: "a", Owner: "first"}, Account{ID: "b", Owner: "second"})
	require.NoError(t, errorOf(s.plain.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{"owner": 1}, Options: options.Index().SetUnique(true)})))
	s.commit(func(ctx context.Context) {
		must(s.accounts.Get(ctx, "a")).Owner = "second"
		must(s.accounts.Get(ctx, "b")).Owner = "third"
	})
	require.Equal(t, "second", read[Account](t, s.plain, "a").Owner)
}
