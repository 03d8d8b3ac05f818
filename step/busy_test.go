package step_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

// openBusyShop returns an instance with so many calls under way that answers share writes.
func openBusyShop(t *testing.T, h handler) *shop {
	const idlers = 20
	var arrived sync.WaitGroup
	arrived.Add(idlers)
	s := openShop(t, oncetest.Database(t), func(ctx context.Context, account *Account, in Order) (Account, error) {
		if in.Note != "idle" {
			return h(ctx, account, in)
		}
		arrived.Done()
		<-ctx.Done()
		return Account{}, ctx.Err()
	})
	for range idlers {
		later(func() (Account, error) {
			return s.buy.Call(t.Context(), operation.Request{ID: chain.New()}, Order{Note: "idle"})
		})
	}
	arrived.Wait()
	return s
}

func TestOnABusyInstanceAnAnswerIsDurable(t *testing.T) {
	t.Parallel()
	var s *shop
	var current handler
	s = openBusyShop(t, func(ctx context.Context, account *Account, in Order) (Account, error) {
		return current(ctx, account, in)
	})
	recorded := func(id string) bool {
		run, err := s.records.Get(t.Context(), id)
		return err == nil && run.Steps[0].Outcome == steprecord.Succeeded
	}
	check := func(id string) error {
		if !recorded(id) {
			return fmt.Errorf("the answer is not durable %s", id)
		}
		return nil
	}
	call := func(id string, h handler) error {
		current = h
		_, err := s.buy.Call(t.Context(), operation.Request{ID: chain.ID(id)}, order)
		return err
	}
	a := newRemote("a", keyed)

	next := step.New("b", keyed, func(context.Context, string, Order) (Receipt, error) { return Receipt{}, check("before the next step") })
	require.NoError(t, call("before the next step", paying(a, next)))

	require.NoError(t, call("before a call", paying(a).then(func(ctx context.Context) error {
		if _, err := lineage.Next(ctx, "", lineage.Target{Operation: "elsewhere"}); err != nil {
			return err
		}
		return check("before a call")
	})))

	require.NoError(t, call("at once with no key", paying(newRemote("a", step.Provider{})).then(func(context.Context) error {
		return check("at once with no key")
	})))

	require.NoError(t, call("soon", paying(a).then(func(context.Context) error {
		eventually(t, func() bool { return recorded("soon") })
		return nil
	})))

	require.ErrorIs(t, call("after a refusal", paying(a).then(func(context.Context) error { return errSoldOut })), errSoldOut)
	require.NoError(t, check("after a refusal"))
}

func TestManyRunsOnOneEntryEachPayOnce(t *testing.T) {
	t.Parallel()
	const runs = 40
	a, b := newRemote("a", keyed), newRemote("b", keyed)
	var handled atomic.Int64
	s := openBusyShop(t, paying(a, b).then(func(context.Context) error { handled.Add(1); return nil }))
	var calls []func() (Account, error)
	for range runs {
		calls = append(calls, later(func() (Account, error) {
			return s.buy.Call(t.Context(), operation.Request{ID: chain.New(), Entry: "ada"}, order)
		}))
	}
	var most int64
	for _, wait := range calls {
		account, err := wait()
		require.NoError(t, err)
		most = max(most, account.Paid)
	}
	require.Equal(t, runs*order.Cents, most)
	require.Less(t, handled.Load(), int64(5*runs), "a rerun that only replays keeps its turn")
	require.Len(t, a.Keys(), runs)
	require.Len(t, b.Keys(), runs)
	require.Zero(t, s.count("tea_shop_steps"))
}
