package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// grace is how long after a round a baseline may go on retrying.
	grace = time.Second
	// stuckAfter is how long after a round a call that has not returned fails the row.
	stuckAfter = 2 * time.Minute
	// maxWarmupSteps bounds a warm-up at two rounds.
	maxWarmupSteps = 20
)

// Figures that a load adds where they apply.
const (
	leastShare = "least share %"
	gaveUp     = "gave up"
)

// The phases of a load.
const (
	warming int32 = iota
	measuring
	draining
)

// load is callers who each make a call as soon as their last is answered.
//
// The rate counts the calls answered within the round. Latencies also include every call
// in flight at its end: in full if it returns within the grace, and as far as it got if not.
type load struct {
	*stage
	phase     atomic.Int32
	late      chan struct{}
	latencies histogram
	// answered is by instance.
	answered []atomic.Int64
	gaveUp   atomic.Int64
}

// round is the measure of a side that has none of its own.
func (s *stage) round(ctx context.Context) (figures, error) {
	return s.load(ctx, func(ctx context.Context) error { return pause(ctx, s.length) })
}

// load warms up, and then measures for as long as during takes.
func (s *stage) load(ctx context.Context, during func(context.Context) error) (figures, error) {
	runtime.GC() // of what seeding and other sides left
	l := &load{stage: s, late: make(chan struct{}), answered: make([]atomic.Int64, len(s.instances))}
	callsBefore, commandsBefore, cpuBefore := s.total(), s.traffic.commands.Load(), processCPU()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	callers, ctx := errgroup.WithContext(ctx)
	for caller := range s.work.callers {
		callers.Go(func() error { return l.call(ctx, caller) })
	}
	l.warmUp(ctx, callsBefore)
	l.phase.Store(measuring)
	began := time.Now()
	duringErr := during(ctx)
	l.phase.Store(draining)
	elapsed := time.Since(began)

	defer time.AfterFunc(grace, func() { close(l.late) }).Stop()
	defer time.AfterFunc(stuckAfter, cancel).Stop()
	if err := callers.Wait(); err != nil {
		return nil, err
	}
	// Costs are taken from idle to idle, so that no call is counted in part.
	calls := float64(max(1, s.total()-callsBefore))
	f := l.figures(elapsed)
	f[commands] = float64(s.traffic.commands.Load()-commandsBefore) / calls
	f[cpuTime] = float64((processCPU() - cpuBefore).Microseconds()) / calls
	return f, duringErr
}

// warmUp lasts a fifth of a round, and longer while connections are being opened or sessions are new.
func (l *load) warmUp(ctx context.Context, callsBefore int64) {
	step := min(l.length/10, time.Second)
	for i := range maxWarmupSteps {
		dials := l.traffic.dials.Load()
		if pause(ctx, step) != nil {
			return
		}
		if i > 0 && dials == l.traffic.dials.Load() && l.total()-callsBefore >= int64(2*l.work.callers) {
			return
		}
	}
}

func (l *load) call(ctx context.Context, caller int) error {
	next := l.work.calls(caller)
	for {
		c := next()
		c.late = l.late
		began := time.Now()
		reply, err := l.instances[c.instance](ctx, c)
		phase := l.phase.Load()
		if phase != warming && c.sleep == 0 {
			l.latencies.add(time.Since(began))
		}
		switch {
		case errors.Is(err, errGaveUp):
			l.gaveUp.Add(1)
		case err != nil:
			return fmt.Errorf("a call failed after %s: %w", time.Since(began).Round(time.Millisecond), err)
		default:
			l.acknowledge(c)
			if phase == measuring {
				l.answered[c.instance].Add(1)
			}
			if err := l.work.checkReply(c, reply); err != nil {
				return err
			}
		}
		if phase == draining {
			return nil
		}
	}
}

func (l *load) figures(elapsed time.Duration) figures {
	var answered float64
	for i := range l.answered {
		answered += float64(l.answered[i].Load())
	}
	f := figures{rate: answered / elapsed.Seconds(), p50: l.latencies.milliseconds(0.5), p99: l.latencies.milliseconds(0.99)}
	if n := l.gaveUp.Load(); n > 0 {
		f[gaveUp] = float64(n)
	}
	if len(l.answered) > 1 && answered > 0 {
		shares := "shares of the instances in a round:"
		f[leastShare] = 100
		for i := range l.answered {
			share := 100 * float64(l.answered[i].Load()) / answered
			f[leastShare], shares = min(f[leastShare], share), fmt.Sprintf("%s %.0f%%", shares, share)
		}
		if l.work.pinned {
			l.notes = append(l.notes, shares)
		}
	}
	return f
}

func pause(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
