package step_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func TestTheRuntimeRefusesWhatBreaksARule(t *testing.T) {
	t.Parallel()
	a, read := newRemote("a", keyed), newRemote("read", step.Provider{ReadOnly: true})
	never := func(provider step.Provider) *step.Step[Order, Receipt] {
		return step.New("never", provider, func(context.Context, string, Order) (Receipt, error) {
			t.Error("it was sent")
			return Receipt{}, nil
		})
	}
	type opaque struct{ hidden int }
	lossy := step.New("lossy", keyed, func(context.Context, string, Order) (opaque, error) { return opaque{1}, nil })
	nesting := step.New("nesting", keyed, func(ctx context.Context, _ string, in Order) (Receipt, error) { return never(keyed).Do(ctx, in) })
	cases := map[string]handler{
		"step 9 (never): a run makes at most 8": paying(a, a, a, a, a, a, a, a, never(keyed)),
		"never takes no key":                    paying(a, never(step.Provider{})),
		"alone takes no key":                    paying(newRemote("alone", step.Provider{}), read, never(keyed)),
		"never has a large output":              paying(a, never(step.Provider{Window: time.Hour, LargeOutput: true})),
		"give it a unit":                        paying(never(step.Provider{Window: 24})),
		"could collide":                         paying(never(step.Provider{Window: time.Hour, MaxKeyLength: 8})),
		"during another":                        paying(nesting),
		"cannot be stored":                      paying().then(func(ctx context.Context) error { _, _ = lossy.Do(ctx, order); return nil }),
		"at most 32 reads": paying(a).then(func(ctx context.Context) error {
			for range step.MaxReads + 1 {
				_, _ = read.Do(ctx, order)
			}
			return nil
		}),
	}
	var current handler
	s := openShop(t, oncetest.Database(t), func(ctx context.Context, account *Account, in Order) (Account, error) {
		return current(ctx, account, in)
	})
	for want, h := range cases {
		current = h
		_, err := s.buy.Call(t.Context(), operation.Request{ID: chain.New(), Entry: "ada"}, order)
		require.ErrorIs(t, err, step.ErrMisuse)
		require.ErrorContains(t, err, want)
	}
	require.Zero(t, s.count("tea_shop"))

	current = paying(never(keyed))
	_, err := s.buy.Call(t.Context(), theCall, Order{Note: strings.Repeat("x", step.MaxInput)})
	require.ErrorIs(t, err, inbox.ErrTooLarge)
}

func TestAHandlerCannotLeaveAStepBehind(t *testing.T) {
	t.Parallel()
	a, p := newRemote("a", keyed), newPause(t)
	var kept context.Context
	var stray func() (Account, error)
	s := openShop(t, oncetest.Database(t), paying().then(func(ctx context.Context) error {
		kept, stray = ctx, later(func() (Account, error) { return paying(p.slow(a, keyed))(ctx, new(Account), order) })
		<-p.reached
		return nil
	}))
	require.ErrorContains(t, s.fails(step.ErrMisuse), "while a step was under way")
	p.resume()
	_, err := stray()
	require.Error(t, err)
	_, err = a.Do(kept, order)
	require.ErrorContains(t, err, "after its handler had returned")
	s.isIn(steprecord.Failed)
}

func TestStepsBelongToTheCallThatDeclaresThem(t *testing.T) {
	t.Parallel()
	a, inner, b := newRemote("a", keyed), newRemote("inner", keyed), newRemote("b", keyed)
	_, err := a.Do(t.Context(), order)
	require.ErrorIs(t, err, step.ErrMisuse)

	nested := bindShop(t, oncetest.Database(t), paying(inner))
	undeclared := operation.StatelessEffect(nested.Component, "undeclared", inner.Do)
	nested.start()
	var undeclaredErr error
	s := openShop(t, oncetest.Database(t), paying(a).then(func(ctx context.Context) error {
		_, undeclaredErr = undeclared.Call(ctx, operation.Request{}, order)
		_, err := nested.buy.Call(ctx, operation.Request{Entry: "bob"}, order)
		return err
	}).then(func(ctx context.Context) error { _, err := b.Do(ctx, order); return err }))
	s.buy = s.buyOrLose
	inner.Next(oncetest.Lost)
	require.Error(t, s.fails(step.ErrInDoubt))
	require.ErrorContains(t, undeclaredErr, "steps: true")
	require.Len(t, s.isIn(steprecord.Waiting).Steps, 1)
	s.succeeds()
	nested.isFinished()
	require.Len(t, inner.Effects(), 1)
}

func TestEveryPartOfAKeyCounts(t *testing.T) {
	t.Parallel()
	fake := newRemote("", keyed)
	key := func(provider step.Provider, id chain.ID, application, environment string) []string {
		a := step.New("a", provider, fake.Send)
		s := openShop(t, oncetest.Database(t), paying(a, a), func(c *operation.Config) {
			c.Steps.Application, c.Steps.Environment = application, environment
		})
		_, err := s.buy.Call(t.Context(), operation.Request{ID: id}, order)
		require.NoError(t, err)
		return fake.Keys()[len(fake.Keys())-2:]
	}
	base := key(keyed, "1", "shop", "live")
	require.Equal(t, base, key(keyed, "1", "shop", "live"))
	require.Regexp(t, `^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`, base[0])
	all := slices.Concat(base, key(keyed, "2", "shop", "live"), key(keyed, "1", "cafe", "live"), key(keyed, "1", "shop", "test"),
		key(step.Provider{Window: time.Hour, Connection: "eu"}, "1", "shop", "live"))
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(all))), 10)
	require.Len(t, key(step.Provider{Window: time.Hour, MaxKeyLength: 20}, "1", "shop", "live")[0], 20)
}

func TestStartRefusesWhatStepsCannotWorkWith(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	refuses := func(s *shop, want string) {
		t.Helper()
		require.ErrorContains(t, s.Start(t.Context()), want)
		require.NoError(t, s.Stop(t.Context()))
	}
	refuses(bindShop(t, db, paying(), withKeys()), "Config.Steps.Keys")
	refuses(bindShop(t, db, paying(), withKeys(firstKey, firstKey[:16])), "key 2 has 16 bytes")
	s := bindShop(t, db, paying())
	s.buy.Path(newRemote("a", keyed), newRemote("mail", step.Provider{}))
	refuses(s, "mail takes no key")
	s = bindShop(t, db, paying())
	s.touch.Path(newRemote("a", keyed))
	refuses(s, "does not declare `steps: true`")
}
