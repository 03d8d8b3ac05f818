package tracked_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

func TestAHeldDocumentDelaysOnlyTheCallsThatTouchIt(t *testing.T) {
	bothWays(t, "by a user's transaction", func(t *testing.T, b *bank) {
		others := names("other", 8)
		b.seed(0, append(others, "held", "hot")...)
		call := b.instance()

		session, err := b.db.Client().StartSession()
		require.NoError(t, err)
		defer session.EndSession(t.Context())
		require.NoError(t, session.StartTransaction())
		require.NoError(t, errorOf(b.plain.UpdateByID(mongo.NewSessionContext(t.Context(), session), "held", bson.M{"$inc": bson.M{"balance": 100}})))

		const blockedCalls = 3
		var started, ended atomic.Int64
		blocked := make(chan []error, 1)
		go func() {
			blocked <- together(blockedCalls, func(int) error {
				defer ended.Add(1)
				return errorOf(call(func(_ context.Context, accounts []*Account) error {
					started.Add(1)
					accounts[0].Balance++
					accounts[1].Balance++
					return nil
				}, "held", "hot"))
			})
		}()
		await(t, "a call to the held document", func() bool { return started.Load() > 0 })

		// The transaction stays open until all these have finished, so a call that waited for it would never end.
		const rounds = 50
		allSucceed(t, together(2*len(others), func(i int) (err error) {
			id := "hot"
			if i < len(others) {
				id = others[i]
			}
			for round := 0; round < rounds && err == nil; round++ {
				_, err = call(addOne, id)
			}
			return err
		}))
		require.Zero(t, ended.Load(), "calls to the held document that no longer wait")

		require.NoError(t, session.CommitTransaction(t.Context()))
		allSucceed(t, <-blocked)
		require.EqualValues(t, 100+blockedCalls, b.stored("held").Balance)
		require.EqualValues(t, rounds*len(others)+blockedCalls, b.stored("hot").Balance)
	})
}

func TestASlowCallbackDelaysNoOtherDocument(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "slow"}, Account{ID: "quick"})
	reached, resume := meeting(2), meeting(2)
	allSucceed(t, together(2, func(i int) error {
		if i == 0 {
			return s.try(func(ctx context.Context) error {
				defer resume(ctx, i)
				defer reached(ctx, i)
				return s.deposit(ctx, "slow", 1)
			})
		}
		reached(t.Context(), i)
		defer resume(t.Context(), i)
		return errors.Join(together(20, func(int) error {
			return s.try(func(ctx context.Context) error { return s.deposit(ctx, "quick", 1) })
		})...)
	}))
	require.Equal(t, []int64{1, 20}, []int64{s.balance("slow"), s.balance("quick")})
}

// Which documents a call gets depends on a busy one, so each rerun may want other documents than the run before.
func TestCallsWhoseDocumentsChangeBetweenRunsFinish(t *testing.T) {
	t.Parallel()
	const calls = 120
	s, slots := newShop(t, Account{ID: "cursor"}), names("slot", 6)
	for _, id := range slots {
		insert(t, s.plain, Account{ID: id})
	}
	instances := []*shop{s, s.another()}
	allSucceed(t, together(calls, func(i int) error {
		s := instances[i%2]
		return s.try(func(ctx context.Context) error {
			must(s.accounts.Get(ctx, slots[i%len(slots)])).Moves++
			cursor := must(s.accounts.Get(ctx, "cursor"))
			cursor.Balance++
			return s.deposit(ctx, slots[int(cursor.Balance)%len(slots)], 1)
		})
	}))
	for _, id := range slots {
		each := int64(calls / len(slots))
		require.Equal(t, Account{ID: id, Balance: each, Moves: each}, read[Account](t, s.plain, id))
	}
}
