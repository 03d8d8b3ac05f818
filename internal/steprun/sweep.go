package steprun

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

const (
	// maxResuming bounds the runs that one instance finishes at a time.
	maxResuming = 32
	// resumeLimit bounds one try at a run, which has no caller to give up on it.
	resumeLimit = 10 * time.Minute
	// upkeepLimit bounds a pass's own commands, so that a frozen primary is left behind.
	upkeepLimit = time.Minute
)

type sweeper struct {
	// stop ends the passes, and cutShort the runs that they began.
	stop, cutShort func()
	slots          chan struct{}
	counts         atomic.Pointer[[]steprecord.Count]
	alerts         metric.Int64Counter
}

func (s *Store) startSweeping() error {
	w, meter := &s.sweeper, s.service.Telemetry.Meter
	runs, runsErr := meter.Int64ObservableGauge("oncebox.step.runs", metric.WithDescription("Step records of all instances, by state"))
	alerts, alertsErr := meter.Int64Counter("oncebox.step.alerts", metric.WithDescription("Runs found unfinished after a day"))
	if err := errors.Join(runsErr, alertsErr); err != nil {
		return err
	}
	gauge, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		s.report(o, runs)
		return nil
	}, runs)
	if err != nil {
		return err
	}
	life, end := context.WithCancel(context.Background())
	passes, stop := context.WithCancel(life)
	var work sync.WaitGroup
	w.alerts, w.slots, w.stop = alerts, make(chan struct{}, maxResuming), stop
	w.cutShort = sync.OnceFunc(func() {
		end()
		_ = gauge.Unregister() // nothing could be done about it
	})
	if s.SweepEvery < 0 {
		return nil
	}
	s.service.Tasks.Go(func(context.Context) {
		defer work.Wait()
		for {
			select {
			case <-passes.Done():
				return
			case <-time.After(s.SweepEvery):
			}
			if err := s.pass(passes, life, &work); err != nil && passes.Err() == nil {
				s.service.Log.Warn().Err(err).Msg("a sweep of step records failed")
			}
		}
	})
	return nil
}

func (s *Store) report(o metric.Observer, runs metric.Int64Observable) {
	counts := s.sweeper.counts.Load()
	if counts == nil {
		return
	}
	for _, state := range steprecord.States() {
		var n int64
		if at := slices.IndexFunc(*counts, func(c steprecord.Count) bool { return c.State == state }); at >= 0 {
			n = (*counts)[at].Runs
		}
		o.ObserveInt64(runs, n, metric.WithAttributes(s.service.Telemetry.Component, attribute.String("state", string(state))))
	}
}

// Sweep makes one pass, and waits for the runs that it takes up.
func (s *Store) Sweep(ctx context.Context) error {
	var work sync.WaitGroup
	defer work.Wait()
	ctx = mongostore.Outside(ctx)
	return s.pass(ctx, ctx, &work)
}

// pass counts, alerts and expires under ctx, and takes up due runs under life.
func (s *Store) pass(ctx, life context.Context, work *sync.WaitGroup) error {
	ctx, cancel := context.WithTimeout(ctx, upkeepLimit)
	defer cancel()
	counts, err := s.records.Counts(ctx)
	if err != nil {
		return err
	}
	if s.sweeper.counts.Store(&counts); len(counts) == 0 {
		return nil
	}
	// The server's time, so that a host whose clock is ahead erases nothing early.
	now, err := s.records.Now(ctx)
	if err != nil {
		return err
	}
	err = errors.Join(s.records.Alert(ctx, now, s.alert), s.records.Expire(ctx, now))
	for run, readErr := range s.records.Due(ctx, slices.Collect(maps.Keys(s.Resume)), s.service.Now(), s.ResumeAfter) {
		if readErr != nil {
			err = errors.Join(err, readErr)
			continue
		}
		select {
		case s.sweeper.slots <- struct{}{}:
		case <-ctx.Done():
			return errors.Join(err, ctx.Err())
		}
		work.Go(func() {
			defer func() { <-s.sweeper.slots }()
			s.resume(life, run.ID)
		})
	}
	return err
}

func (s *Store) alert(run *steprecord.Run) {
	s.sweeper.alerts.Add(context.Background(), 1, metric.WithAttributes(s.service.Telemetry.Component))
	s.service.Log.Error().Str("alert", "unfinished_steps").Str("operation", run.Operation).Str("id", run.ID).
		Str("state", string(run.State)).Time("started", run.Started).Msg("a run has been unfinished for a day")
	if s.Alert != nil {
		s.Alert(run)
	}
}

// resume leaves the outcome to the record and to the call's own log line.
func (s *Store) resume(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(ctx, resumeLimit)
	defer cancel()
	run, err := s.read(ctx, id, false)
	if err != nil || run == nil || !run.IsDue(s.service.Now(), s.ResumeAfter) || s.Resume[run.Operation] == nil {
		return
	}
	input, err := s.Keys.Vault(run).Input()
	if err == nil {
		err = s.Resume[run.Operation](ctx, run, input)
	}
	if !errors.Is(err, steprecord.ErrUnreadable) {
		return
	}
	// Another instance, or a later build, may be able to read it.
	s.service.Log.Error().Str("operation", run.Operation).Str("id", id).Err(err).Msg("a run cannot be resumed")
	unchanged, now := run.Unchanged(), s.service.Now()
	run.State, run.Reason, run.Due = steprecord.Waiting, err.Error(), now.Add(s.pause(run, now))
	_ = s.service.Engine.Commit(ctx, store.Update(s.name, unchanged, run.Pass(0, now))) // else it is still due
}

// pause is how long to leave a run before the next try. It grows with the run's age.
func (s *Store) pause(run *steprecord.Run, now time.Time) time.Duration {
	const longest = 10 * time.Minute
	return max(s.ResumeAfter, min(now.Sub(run.Started), longest))
}
