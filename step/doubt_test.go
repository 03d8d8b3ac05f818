package step_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/step"
)

func TestWhatAProvidersErrorLeaves(t *testing.T) {
	t.Parallel()
	replaying := step.Provider{Window: time.Hour, ReplaysFailures: true}
	for name, c := range map[string]struct {
		provider step.Provider
		cause    error
		want     error
		state    steprecord.State
	}{
		"a timeout":              {keyed, context.DeadlineExceeded, step.ErrInDoubt, steprecord.InDoubt},
		"a panic":                {keyed, nil, step.ErrInDoubt, steprecord.InDoubt},
		"a refusal":              {keyed, errSoldOut, step.ErrInDoubt, steprecord.InDoubt},
		"rate limited":           {keyed, step.ErrRateLimited, step.ErrInDoubt, steprecord.InDoubt},
		"a fault":                {keyed, step.ErrFault, step.ErrInDoubt, steprecord.InDoubt},
		"a fault that is kept":   {replaying, step.ErrFault, step.ErrParked, steprecord.Parked},
		"a replayed fault":       {keyed, step.ErrFaultReplayed, step.ErrParked, steprecord.Parked},
		"a reused key":           {keyed, step.ErrKeyReused, step.ErrDiverged, steprecord.Diverged},
		"no key":                 {step.Provider{}, oncetest.ErrLost, step.ErrParked, steprecord.Parked},
		"no key, in use":         {step.Provider{}, step.ErrKeyInUse, step.ErrParked, steprecord.Parked},
		"no key, unavailable":    {step.Provider{}, step.ErrUnavailable, step.ErrInDoubt, steprecord.InDoubt},
		"no key, safe to repeat": {step.Provider{Repeatable: true}, oncetest.ErrLost, step.ErrInDoubt, steprecord.InDoubt},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			sent := 0
			s := openShop(t, oncetest.Database(t), paying(step.New("a", c.provider, func(context.Context, string, Order) (Receipt, error) {
				if sent++; sent > 1 {
					return Receipt{}, nil
				}
				if c.cause == nil {
					panic("boom")
				}
				return Receipt{}, c.cause
			})))
			require.ErrorContains(t, s.fails(c.want), "step 1 (a)")
			if s.isIn(c.state); c.state == steprecord.Parked {
				require.NotErrorIs(t, s.fails(step.ErrParked), step.ErrInDoubt)
				require.Equal(t, 1, sent)
			} else {
				s.succeeds()
			}
		})
	}
}

func TestARunInDoubtSendsAndCommitsNothingMore(t *testing.T) {
	t.Parallel()
	a, b := newRemote("a", keyed), newRemote("b", keyed)
	var s *shop
	var errs []error
	s = openShop(t, oncetest.Database(t), func(ctx context.Context, account *Account, in Order) (Account, error) {
		for _, r := range []remote{a, a, b} {
			_, err := r.Do(ctx, in)
			errs = append(errs, err)
		}
		errs = append(errs, s.bump(ctx))
		return paying()(ctx, account, in)
	})
	a.Next(oncetest.Lost)
	for _, err := range append(errs[:0:0], s.fails(step.ErrInDoubt), errs[0], errs[1], errs[2], errs[3]) {
		require.ErrorIs(t, err, step.ErrInDoubt)
	}
	require.Len(t, append(a.Keys(), b.Keys()...), 1)
	require.Zero(t, s.count("tea_shop"))
}

func TestAStepInDoubtParksWhenItsWindowEnds(t *testing.T) {
	t.Parallel()
	a := newRemote("a", keyed)
	s := openShop(t, oncetest.Database(t), paying(a))
	a.Next(oncetest.Lost, oncetest.Unavailable)
	require.Error(t, s.fails(step.ErrInDoubt))
	first := s.isIn(steprecord.InDoubt).Steps[0]
	require.Error(t, s.fails(step.ErrUnavailable))
	require.Equal(t, first, s.isIn(steprecord.InDoubt).Steps[0], "being turned away says nothing of the first request")

	s.set("steps.0.resendBy", ago(time.Second))
	require.NotErrorIs(t, s.fails(step.ErrParked), step.ErrInDoubt)
	s.isIn(steprecord.Parked)
	require.Len(t, a.Keys(), 2)
}

func TestAKeyInUseIsWaitedFor(t *testing.T) {
	t.Parallel()
	a := newRemote("a", keyed)
	a.Next(oncetest.InUse, oncetest.InUse)
	openShop(t, oncetest.Database(t), paying(a)).succeeds()
	require.Equal(t, []string{a.Keys()[0], a.Keys()[0], a.Keys()[0]}, a.Keys())
}

func TestAnAnswerIsRecordedAfterTheCallerHasGone(t *testing.T) {
	t.Parallel()
	a, p := newRemote("a", step.Provider{}), newPause(t)
	s := openShop(t, oncetest.Database(t), paying(p.slow(a, step.Provider{})))
	ctx, cancel := context.WithCancel(t.Context())
	first := later(func() (Account, error) { return s.buy.Call(ctx, theCall, order) })
	<-p.reached
	cancel()
	p.resume()
	if _, err := first(); err != nil {
		require.ErrorIs(t, err, context.Canceled)
	}
	s.succeeds()
	require.Len(t, a.Keys(), 1)
}

func TestAStepThatWasNeverSentLeavesNoDoubt(t *testing.T) {
	t.Parallel()
	a := newRemote("a", step.Provider{})
	s := openShop(t, oncetest.Database(t), paying(a))
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.buy.Call(steprun.WithWatch(ctx, func(steprun.Boundary) bool { cancel(); return false }), theCall, order)
	require.ErrorIs(t, err, context.Canceled)
	require.Empty(t, a.Keys())
	s.succeeds()
}

func TestAnAnswerOverTheLimitIsAFaultNamingTheStep(t *testing.T) {
	t.Parallel()
	sized := func(name string, size int) *step.Step[Order, Receipt] {
		return step.New(name, keyed, func(context.Context, string, Order) (Receipt, error) {
			return Receipt{Number: strings.Repeat("x", size)}, nil
		})
	}
	s := openShop(t, oncetest.Database(t), paying(sized("fits", step.MaxAnswer-100), sized("huge", step.MaxAnswer)))
	err := s.fails(inbox.ErrTooLarge)
	require.ErrorIs(t, err, step.ErrParked)
	require.ErrorContains(t, err, "step 2 (huge)")
	require.Equal(t, steprecord.Unkept, s.isIn(steprecord.Parked).Steps[1].Outcome)
	_, err = s.records.RetryNotDone(t.Context(), s.isIn(steprecord.Parked))
	require.ErrorIs(t, err, steprecord.ErrNotAllowed, "it is known to have been done")
}
