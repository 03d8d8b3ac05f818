package step_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func TestARerunReplaysAnsweredStepsAndResendsTheOneInDoubt(t *testing.T) {
	t.Parallel()
	a, b, c := newRemote("a", keyed), newRemote("b", keyed), newRemote("c", keyed)
	db := oncetest.Database(t)
	b.Next(oncetest.Lost)
	s := openShop(t, db, paying(a, b, c))
	require.ErrorIs(t, s.fails(step.ErrInDoubt), oncetest.ErrLost)
	run := s.isIn(steprecord.InDoubt)
	require.Equal(t, []steprecord.Outcome{steprecord.Succeeded, steprecord.Unknown}, []steprecord.Outcome{run.Steps[0].Outcome, run.Steps[1].Outcome})

	// A change of configuration must not change the key of a step that has been sent.
	account := openShop(t, db, paying(a, b, c), func(c *operation.Config) { c.Steps.Application = "renamed" }).succeeds()
	require.Equal(t, Account{"ada", 500, "receipt-a-1 receipt-b-1 receipt-c-1 "}, account)
	require.Equal(t, account, s.succeeds())
	require.Len(t, a.Keys(), 1)
	require.Equal(t, []string{b.Keys()[0], b.Keys()[0]}, b.Keys())
	require.Len(t, c.Keys(), 1)
}

func TestAStepIsDurableBeforeItIsSentAndItsAnswerBeforeTheNext(t *testing.T) {
	t.Parallel()
	var s *shop
	var seen *steprecord.Run
	looking := step.New("b", keyed, func(ctx context.Context, _ string, _ Order) (_ Receipt, err error) {
		seen, err = s.records.Get(ctx, callID)
		return Receipt{}, err
	})
	s = openShop(t, oncetest.Database(t), paying(newRemote("a", keyed), looking))
	s.succeeds()
	require.Equal(t, steprecord.Succeeded, seen.Steps[0].Outcome)
	require.Equal(t, "b", seen.Steps[1].Name)
	require.Equal(t, 23*time.Hour, seen.Steps[1].ResendBy.Sub(seen.Steps[1].Sent))
}

func TestARerunSeesTheSameAnswersFailuresTimeAndIds(t *testing.T) {
	t.Parallel()
	type sight struct {
		Entry, First, Second string
		Now                  time.Time
		Receipt              Receipt
		Failure              error
	}
	var sights []sight
	card, last := newRemote("card", keyed), newRemote("last", keyed)
	wasteful := step.New("wasteful", keyed, func(ctx context.Context, _ string, _ Order) (Receipt, error) {
		return Receipt{step.NewID(ctx), time.Now()}, nil
	})
	s := openShop(t, oncetest.Database(t), func(ctx context.Context, account *Account, in Order) (_ Account, err error) {
		seen := sight{Entry: account.ID, First: step.NewID(ctx), Now: step.Now(ctx)}
		_, seen.Failure = card.Do(ctx, Order{Card: "stolen", Note: account.ID + seen.First + seen.Now.String()})
		seen.Receipt, _ = wasteful.Do(ctx, in)
		seen.Second = step.NewID(ctx)
		sights = append(sights, seen)
		return paying(last)(ctx, account, in)
	})
	last.Next(oncetest.Lost)
	creating := operation.Request{ID: callID}
	_, err := s.buy.Call(t.Context(), creating, order)
	require.ErrorIs(t, err, step.ErrInDoubt)
	account, err := s.buy.Call(t.Context(), creating, order)
	require.NoError(t, err)

	require.Equal(t, sights[0], sights[1])
	require.Equal(t, sights[0].Entry, account.ID)
	require.NotContains(t, []string{sights[0].First, sights[0].Receipt.Number}, sights[0].Second)
	require.ErrorIs(t, sights[1].Failure, errDeclined)
	require.Equal(t, &step.Failure{Code: "card_declined", Detail: "lost_card"}, sights[1].Failure)
	require.Len(t, card.Keys(), 1)
}

func TestALostVersionReplays(t *testing.T) {
	t.Parallel()
	for _, retried := range []bool{true, false} {
		a, p := newRemote("a", keyed), newPause(t)
		s := openShop(t, oncetest.Database(t), paying(p.slow(a, keyed)))
		if !retried {
			s.buy = s.buyOrLose
		}
		first := later(s.call)
		<-p.reached
		require.NoError(t, s.bump(t.Context()), "a step does not keep the entry's turn")
		p.resume()
		if _, err := first(); retried {
			require.NoError(t, err)
		} else {
			require.ErrorIs(t, err, operation.ErrConflict)
			s.isIn(steprecord.Waiting)
		}
		require.EqualValues(t, 501, s.succeeds().Paid)
		require.Len(t, a.Keys(), 1)
	}
}

func TestADifferenceIsDivergedBeforeAnythingIsSent(t *testing.T) {
	t.Parallel()
	a, b, other := newRemote("a", keyed), newRemote("b", keyed), newRemote("other", keyed)
	db := oncetest.Database(t)
	b.Next(oncetest.Lost)
	s := openShop(t, db, paying(a, b))
	require.Error(t, s.fails(step.ErrInDoubt))

	type renamed struct {
		Serial string    `json:"serial"`
		At     time.Time `json:"at"`
	}
	retyped := step.New("a", keyed, func(context.Context, string, Order) (renamed, error) { panic("sent") })
	moved := step.New("a", step.Provider{Window: time.Hour, Connection: "eu"}, a.Send)
	refusing := func(context.Context) error { return errSoldOut }
	for want, h := range map[string]handler{
		"step 2 (other): the record has b in its place": paying(a, other),
		"ended before step 2 (b)":                       paying(a),
		"ended before step 1 (a)":                       paying(),
		"before step 1 (a): refused: SOLD_OUT":          paying().then(refusing),
		"another connection":                            paying(moved),
		`step 1 (a): its request differs in "card", "note"`: func(ctx context.Context, account *Account, in Order) (Account, error) {
			_, _ = a.Do(ctx, Order{Card: "secret", Cents: in.Cents, Note: "secret"})
			_, _ = b.Do(ctx, in)
			return *account, nil
		},
		"part of it would be lost": func(ctx context.Context, _ *Account, in Order) (Account, error) {
			_, err := retyped.Do(ctx, in)
			return Account{}, err
		},
	} {
		err := openShop(t, db, h).fails(step.ErrDiverged)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
		require.NotErrorIs(t, err, errSoldOut)
		s.isIn(steprecord.Diverged)
	}
	require.Len(t, append(append(a.Keys(), b.Keys()...), other.Keys()...), 2)
	require.Zero(t, s.count("tea_shop"))
	s.succeeds()
}

func TestAnUnfinishedRunIsNobodyElses(t *testing.T) {
	t.Parallel()
	a := newRemote("a", keyed)
	a.Next(oncetest.Lost)
	s := openShop(t, oncetest.Database(t), paying(a))
	comparing := operation.Request{ID: callID, Entry: "ada", CompareInput: true}
	_, err := s.buy.Call(t.Context(), comparing, order)
	require.ErrorIs(t, err, step.ErrInDoubt)

	_, err = s.buyOrLose.Call(t.Context(), theCall, order)
	require.ErrorIs(t, err, inbox.ErrIdentityReused)
	_, err = s.buy.Call(t.Context(), operation.Request{ID: callID, Entry: "bob"}, order)
	require.ErrorIs(t, err, inbox.ErrIdentityReused)
	_, err = s.buy.Call(t.Context(), comparing, Order{Cents: 1})
	require.ErrorIs(t, err, inbox.ErrInputChanged)
	s.isIn(steprecord.InDoubt)

	s.set("due", ago(time.Second))
	s.sweep()
	s.isFinished()
	_, err = s.buy.Call(t.Context(), comparing, Order{Cents: 1})
	require.ErrorIs(t, err, inbox.ErrInputChanged, "the service's own try keeps the digest")
}

func TestReadsAreRecordedOnlyAfterAChange(t *testing.T) {
	t.Parallel()
	reading := step.Provider{ReadOnly: true}
	before, a, after, b := newRemote("before", reading), newRemote("a", keyed), newRemote("after", reading), newRemote("b", keyed)
	s := openShop(t, oncetest.Database(t), paying(before, a, after, b))
	before.Next(oncetest.Lost)
	require.NotErrorIs(t, s.fails(oncetest.ErrLost), step.ErrInDoubt)
	require.Zero(t, s.count("tea_shop_steps"))
	b.Next(oncetest.Lost)
	require.Error(t, s.fails(step.ErrInDoubt))
	s.succeeds()
	require.Len(t, before.Keys(), 3)
	require.Len(t, after.Keys(), 1)
}

func TestAnAssignmentMakesSteps(t *testing.T) {
	t.Parallel()
	type changes struct {
		Receipt *string `json:"receipt"`
	}
	a := newRemote("a", keyed)
	s := bindShop(t, oncetest.Database(t), paying())
	s.Manifest().Operations["note"] = s.Manifest().Operations["buy"]
	s.buy = operation.Assignment(s.Component, "note", func(ctx context.Context, set *changes, in Order) (*Account, error) {
		receipt, err := a.Do(ctx, in)
		set.Receipt = &receipt.Number
		return nil, err
	})
	require.NoError(t, s.start().bump(t.Context()))
	a.Next(oncetest.Lost)
	require.Error(t, s.fails(step.ErrInDoubt))
	require.Equal(t, "receipt-a-1", s.succeeds().Receipt)
}

func TestARunThatEndsAfterAnEffectWaitsForAnOperator(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		end   func(context.Context) error
		state steprecord.State
	}{
		"refusal": {func(context.Context) error { return errSoldOut }, steprecord.Refused},
		"error":   {func(context.Context) error { return errors.New("secret") }, steprecord.Failed},
		"panic":   {func(context.Context) error { panic("secret") }, steprecord.Failed},
		"discard": {func(ctx context.Context) error { operation.Discard(ctx); return nil }, steprecord.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a, db := newRemote("a", keyed), oncetest.Database(t)
			_, _ = openShop(t, db, paying(a).then(c.end)).call()
			mended := openShop(t, db, paying(a))
			run := mended.isIn(c.state)
			require.NotContains(t, run.Reason, "secret")
			require.Zero(t, run.Due)

			_, err := mended.records.Retry(t.Context(), run)
			require.NoError(t, err)
			mended.sweep()
			mended.isFinished()
			require.Len(t, a.Keys(), 1)
		})
	}
}

func TestARunWithNoEffectIsNoOperatorItem(t *testing.T) {
	t.Parallel()
	a := newRemote("a", keyed)
	s := openShop(t, oncetest.Database(t), paying(a))
	for range 2 {
		_, err := s.buy.Call(t.Context(), theCall, Order{Card: "stolen"})
		require.ErrorIs(t, err, errDeclined)
	}
	require.Len(t, a.Keys(), 1)
	require.WithinDuration(t, time.Now().Add(time.Hour), s.isIn(steprecord.Declined).Expires, 10*time.Minute)
	for range s.records.List(t.Context(), steprecord.Filter{}) {
		t.Fatal("it is listed as unfinished")
	}
	s.set("expires", ago(time.Second))
	s.sweep()
	require.Zero(t, s.count("tea_shop_steps"))
}
