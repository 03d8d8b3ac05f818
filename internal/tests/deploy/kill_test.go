package deploy_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

// startPair starts a victim, which reaches MongoDB through the proxy, and a survivor of the other version.
// The victim starts first, so its relays take the leases, and the survivor must take those over too.
func (d *deployment) startPair(killed string) (victim, survivor *instance, proxy *wire.Proxy) {
	proxy, err := wire.Start(server.Members[0].Addr)
	require.NoError(d.t, err)
	d.t.Cleanup(proxy.Close)
	victim = d.start(killed, proxy.URI(d.db.Name()), true)
	return victim, d.start(otherThan[killed], server.URI, true), proxy
}

func TestEachVersionFreesTheEntryOfTheOthersKilledCall(t *testing.T) {
	t.Parallel()
	for killed := range otherThan {
		for _, operation := range []string{deposit, pay} {
			t.Run(operation+" of the "+killed+" version", func(t *testing.T) {
				t.Parallel()
				d := newDeployment(t)
				victim, survivor, proxy := d.startPair(killed)
				require.NoError(t, d.send(t.Context(), victim, newCall(operation, hot)))

				commit, c := proxy.Hold("commitTransaction", wire.All), newCall(operation, hot)
				cutOff := make(chan error, 1)
				go func() { cutOff <- d.send(t.Context(), victim, c) }()
				eventtest.Receive(t, commit.Hit())
				victim.Kill()
				require.Error(t, eventtest.Receive(t, cutOff))
				d.requireLocked(storeOf(operation), hot)

				require.NoError(t, d.send(t.Context(), survivor, c))
				require.Equal(t, survivor.version, d.replyTo(c).By)
				d.check()
			})
		}
	}
}

// Instances that compete for an entry lock it before they read it, so the victim dies in another kind of transaction.
func TestEachVersionFreesAContendedEntryWhenTheOtherIsKilled(t *testing.T) {
	t.Parallel()
	const callersEach, callsBefore = 8, 100
	for killed := range otherThan {
		t.Run("the "+killed+" version is killed", func(t *testing.T) {
			t.Parallel()
			d := newDeployment(t)
			victim, survivor, proxy := d.startPair(killed)

			var answered atomic.Int64
			var dying atomic.Bool
			group, ctx := errgroup.WithContext(t.Context())
			for caller := range 2 * callersEach {
				to := []*instance{victim, survivor}[caller%2]
				group.Go(func() (err error) {
					for err == nil && !dying.Load() {
						c := newCall(deposit, hot)
						if err = d.send(ctx, to, c); err != nil && to == victim && dying.Load() {
							err = d.send(ctx, survivor, c)
						}
						answered.Add(1)
					}
					return err
				})
			}
			eventtest.Await(t, "both to be busy", func() bool { return answered.Load() >= callsBefore || ctx.Err() != nil })
			select {
			case <-proxy.Hold("commitTransaction", wire.All).Hit():
			case <-ctx.Done(): // a call has failed, and Wait says why
			}
			dying.Store(true)
			victim.Kill()

			require.NoError(t, group.Wait())
			d.check()
		})
	}
}

// requireLocked proves that an open transaction has written the entry: another that tries to write it conflicts.
func (d *deployment) requireLocked(s store, entry string) {
	const writeConflict = 112
	err := d.db.Client().UseSession(d.t.Context(), func(ctx context.Context) error {
		// The end of the session aborts this transaction.
		if err := mongo.SessionFromContext(ctx).StartTransaction(); err != nil {
			return err
		}
		_, err := d.db.Collection(s.collection).DeleteOne(ctx, bson.M{"_id": entry})
		return err
	})
	refusal, ok := errors.AsType[mongo.ServerError](err)
	require.True(d.t, ok && refusal.HasErrorCode(writeConflict), "the entry is not locked: a write to it gave %v", err)
}
