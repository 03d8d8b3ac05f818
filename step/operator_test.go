package step_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func TestTheServiceFinishesARunWhoseCallerNeverComesBack(t *testing.T) {
	t.Parallel()
	a, b, db := newRemote("a", keyed), newRemote("b", keyed), oncetest.Database(t)
	b.Next(oncetest.Lost)
	s := openShop(t, db, paying(a, b), func(c *operation.Config) { c.Steps.ResumeAfter = time.Hour })
	require.Error(t, s.fails(step.ErrInDoubt))
	s.sweep()
	s.isIn(steprecord.InDoubt)

	// As a killed runner leaves it.
	s.set("state", steprecord.Running)
	s.set("runner", 7)
	s.set("until", ago(time.Minute))
	for range 2 {
		openShop(t, db, paying(a, b), func(c *operation.Config) { c.Steps.SweepEvery = 20 * time.Millisecond })
	}
	eventually(t, func() bool { return s.count("tea_shop_inbox") == 1 })
	require.EqualValues(t, 500, s.succeeds().Paid)
	require.Len(t, a.Keys(), 1)
	require.Len(t, b.Keys(), 2)
}

func TestARetryAsNotDoneTakesANewKey(t *testing.T) {
	t.Parallel()
	a, b := newRemote("a", keyed), newRemote("b", keyed)
	s := openShop(t, oncetest.Database(t), paying(a, b))
	b.Next(oncetest.Fault)
	require.Error(t, s.fails(step.ErrInDoubt))
	require.Error(t, s.fails(step.ErrParked))
	_, err := s.records.Retry(t.Context(), s.isIn(steprecord.Parked))
	require.NoError(t, err)
	s.sweep()
	parked := s.isIn(steprecord.Parked)

	s.set("steps.1.resendBy", ago(time.Second))
	_, err = s.records.Retry(t.Context(), parked)
	require.ErrorContains(t, err, "may have forgotten its key")
	_, err = s.records.RetryNotDone(t.Context(), parked)
	require.NoError(t, err)
	s.sweep()
	s.isFinished()
	keys := b.Keys()
	require.Equal(t, []string{keys[0], keys[0], keys[0], keys[3]}, keys)
	require.NotEqual(t, keys[0], keys[3])
	require.Len(t, a.Keys(), 1)
	_, err = s.records.Retry(t.Context(), parked)
	require.ErrorIs(t, err, steprecord.ErrNoRun)
}

func TestAnOperatorActsOnlyOnTheRunAsShown(t *testing.T) {
	t.Parallel()
	a, b := newRemote("a", keyed), newRemote("b", keyed)
	s := openShop(t, oncetest.Database(t), paying(a, b))
	a.Next(oncetest.Unavailable)
	b.Next(oncetest.Lost)
	_, err := s.call()
	require.Error(t, err)
	shown, err := s.records.Get(t.Context(), callID)
	require.NoError(t, err)
	require.Len(t, shown.Steps, 1)

	// While the operator finds that a was not done, a retry does it, and b too.
	require.Error(t, s.fails(step.ErrInDoubt))
	current := s.isIn(steprecord.InDoubt)
	for _, act := range []func(context.Context, *steprecord.Run) (*steprecord.Run, error){s.records.Retry, s.records.RetryNotDone, s.records.Abandon} {
		_, err := act(t.Context(), shown)
		require.ErrorIs(t, err, steprecord.ErrMovedOn)
	}
	require.Equal(t, current, s.isIn(steprecord.InDoubt))
	s.succeeds()
	require.Len(t, b.Effects(), 1)
}

func TestOnlyTheStepListOutlivesAbandonmentOrThirtyDays(t *testing.T) {
	t.Parallel()
	for _, state := range []steprecord.State{steprecord.Abandoned, steprecord.Parked} {
		a, b := newRemote("a", keyed), newRemote("b", keyed)
		s := openShop(t, oncetest.Database(t), paying(a, b))
		b.Next(oncetest.Lost)
		require.Error(t, s.fails(step.ErrInDoubt))
		if state == steprecord.Abandoned {
			_, err := s.records.Abandon(t.Context(), s.isIn(steprecord.InDoubt))
			require.NoError(t, err)
		} else {
			s.set("started", ago(steprecord.KeepFor+time.Minute))
		}
		s.sweep()
		run := s.isIn(state)
		require.Equal(t, "ab", run.Steps[0].Name+run.Steps[1].Name)
		require.Empty(t, string(run.Input)+string(run.Steps[0].Answer)+string(run.Steps[0].Request))
		require.Equal(t, state == steprecord.Parked, run.Expires.IsZero())
		require.Error(t, s.fails(step.ErrParked))
		_, err := s.records.RetryNotDone(t.Context(), run)
		require.ErrorIs(t, err, steprecord.ErrNotAllowed)
		require.Len(t, b.Keys(), 1)
	}
}

func TestADayOldRunRaisesOneAlertAndIsCounted(t *testing.T) {
	t.Parallel()
	var alerts atomic.Int64
	db, metrics := oncetest.Database(t), sdkmetric.NewManualReader()
	h := paying(newRemote("a", keyed)).then(func(context.Context) error { return errSoldOut })
	alerting := func(c *operation.Config) {
		c.Steps.OnAlert = func(alert step.Alert) {
			if alert.ID == callID && alert.State == "refused" {
				alerts.Add(1)
			}
		}
	}
	s := openShop(t, db, h, alerting, func(c *operation.Config) { c.Metrics = sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics)) })
	require.Error(t, s.fails(errSoldOut))
	s.sweep()
	require.Zero(t, alerts.Load())

	s.set("started", ago(25*time.Hour))
	other := openShop(t, db, h, alerting)
	var sweeps sync.WaitGroup
	for _, instance := range []*shop{s, other, s, other} {
		sweeps.Go(instance.sweep)
	}
	sweeps.Wait()
	require.Error(t, s.fails(errSoldOut))
	s.sweep()
	require.EqualValues(t, 1, alerts.Load())

	var collected metricdata.ResourceMetrics
	require.NoError(t, metrics.Collect(t.Context(), &collected))
	runs := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if m.Name == "oncebox.step.runs" {
			for _, point := range m.Data.(metricdata.Gauge[int64]).DataPoints {
				state, _ := point.Attributes.Value("state")
				runs[state.AsString()] = point.Value
			}
		}
	}
	require.Len(t, runs, len(steprecord.States()))
	require.Equal(t, []int64{1, 0}, []int64{runs["refused"], runs["parked"]})
}

func TestADeployIsCheckedAgainstUnfinishedRuns(t *testing.T) {
	t.Parallel()
	a, b, c := newRemote("a", keyed), newRemote("b", keyed), newRemote("c", keyed)
	s := openShop(t, oncetest.Database(t), paying(a, b, c))
	b.Next(oncetest.Lost)
	require.Error(t, s.fails(step.ErrInDoubt))

	check := func(paths ...[]step.Declared) string {
		build := bindShop(t, nil, paying(), withKeys())
		for _, path := range paths {
			build.buy.Path(path...)
		}
		text, err := build.StepShapes()
		require.NoError(t, err)
		shapes, err := steprecord.ParseShapes(text)
		require.NoError(t, err)
		changed, err := s.records.Check(t.Context(), shapes)
		if require.NoError(t, err); len(changed) == 0 {
			return ""
		}
		return changed[0].ID + ": " + changed[0].How
	}
	type renamed Order
	type widened struct {
		Order
		Tip int64 `json:"tip"`
	}
	sameB := step.New("b", keyed, func(context.Context, string, renamed) (Receipt, error) { return Receipt{}, nil })
	otherB := step.New("b", keyed, func(context.Context, string, widened) (Receipt, error) { return Receipt{}, nil })
	require.Empty(t, check([]step.Declared{a, c}, []step.Declared{a, sameB, a}))
	require.Equal(t, "the-call: step 2 (b) is on none of the build's paths", check([]step.Declared{a, c, b}))
	require.Contains(t, check([]step.Declared{a, otherB, c}), "step 2 (b) has another")
	require.Contains(t, check(), "declares no path")
}
