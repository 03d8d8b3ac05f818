package steprun

import (
	"cmp"
	"context"
	"time"

	"github.com/oncebox/oncebox/internal/steprecord"
)

// On a busy instance a keyed step's answer shares the run's next write: the next
// step's, or the commit. It is still durable before anything that rests on it
// leaves through Oncebox. A crash in between is like one a moment earlier, when
// the answer was on its way: the provider gives it again under the key.
const (
	// busyRuns is how many runs must be under way. With fewer, a write of its own delays nobody else.
	busyRuns = 16
	// shareWithin is how long an answer waits for a write to share.
	shareWithin = 5 * time.Millisecond
)

// saveAnswer writes the answer just kept, now or very soon.
func (u *use) saveAnswer(ctx context.Context) error {
	u.mu.Lock()
	step, now := &u.record.Steps[u.index], u.store.service.Now()
	shares := u.store.running.Load() >= busyRuns && u.halt == nil && !u.ended &&
		step.Kind == steprecord.Keyed && step.Outcome == steprecord.Succeeded && now.Before(step.ResendBy)
	if shares {
		u.renewal.Reset(shareWithin)
	}
	u.mu.Unlock()
	if shares {
		return nil
	}
	return u.await(ctx, u.save)
}

// flush returns once every answer so far is durable.
func (r *Run) flush(ctx context.Context) error {
	r.mu.Lock()
	// A context that outlives its call, as a goroutine's may, has nothing to wait for.
	over := r.ended
	r.mu.Unlock()
	if err := r.halted(); err != nil || over {
		return err
	}
	err := r.await(ctx, func() error { return r.saveIf(func() bool { return r.unsaved != allSaved }) })
	return cmp.Or(r.halted(), err)
}

// renew is the timer's write, unless another has just done its work.
func (r *Run) renew(context.Context) {
	// A failure halts the run.
	_ = r.saveIf(func() bool { return r.unsaved != allSaved || time.Since(r.renewed) >= renewEvery })
}

// makeWay keeps the timer's writes from colliding with the commit, which would sink a group.
func (r *Run) makeWay(ctx context.Context) {
	r.mu.Lock()
	if r.renewal != nil && r.unsaved != allSaved {
		r.renewal.Reset(renewEvery)
	}
	r.mu.Unlock()
	if r.writing.TryLock() {
		r.writing.Unlock()
		return
	}
	// If it fails, the run is halted; if ctx ends, so does the commit.
	_ = r.await(ctx, func() error { return r.saveIf(func() bool { return false }) })
}
