package commit

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// knockInterval is about how often a held entry is tried, at first.
	knockInterval = 2 * time.Millisecond
	// An entry is held for a read and quick handlers, measured in round trips.
	holdTrips    = 10
	shortestHold = 20 * time.Millisecond
	longestHold  = 500 * time.Millisecond
)

// contest commits the jobs of one contended entry, in transactions of their own,
// so that losing it sinks no other.
//
// Optimism fails here: by the time a loser has read again, a rival has written
// again. So the entry is locked first. Its calls then read and run while rivals
// are kept out, and all commit together.
type contest struct {
	entry string
	// next is the lock that calls are waiting for, under the queue's lock.
	next *Lock
	// waited is how long the latest round took if it had to wait for calls, and else zero.
	waited time.Duration
}

// openContest runs under the queue's lock.
func (e *Engine) openContest(entry string) *contest {
	c := e.queue.contests[entry]
	if c == nil {
		c = &contest{entry: entry}
		e.queue.contests[entry] = c
		e.Go(func(ctx context.Context) { e.contest(ctx, c) })
	}
	return c
}

func (e *Engine) contest(ctx context.Context, c *contest) {
	var patience Patience
	for rivalled := false; e.goesOn(c); {
		group, err := e.round(ctx, c)
		switch {
		case len(group) > 0:
			// Only rivals for a write count, or instances would keep each other locking for duplicates and refusals.
			if rivalled {
				e.noteLoss(c.entry)
			}
			if e.land(group, err) != nil {
				e.aside(&trouble{jobs: group, err: err})
			}
			// The rivals have more calls waiting by now than this process has, so they go first.
			time.Sleep(min(3*c.waited, longestPause))
		case errors.Is(err, errNoJobs):
		case HasCode(err, codeWriteConflict) && patience.Waited() <= ContentionLimit:
			if rivalled = true; patience.Waited() > suspectAfter {
				e.noteLoss(c.entry)
			}
			e.sessions.blockedFor(patience.Waited())
			time.Sleep(jittered(min(knockInterval+patience.Waited()/16, longestPause)))
			continue
		case HasCode(err, codeWriteConflict):
			e.admit(c, nil)
			e.finish(because(ErrConflict, err), e.takeFor(c)...)
		default:
			e.admit(c, nil)
			e.aside(&trouble{jobs: e.takeFor(c)})
		}
		patience, rivalled = Patience{}, false
	}
}

// round is one transaction. It returns the jobs that were sent in it, if it got that far.
func (e *Engine) round(ctx context.Context, c *contest) (group []*Job, err error) {
	c.waited = 0
	e.queue.side <- struct{}{}
	defer func() { <-e.queue.side }()
	err = e.transaction(ctx, func(inside context.Context, open *attempt) error {
		began := time.Now()
		stored, err := e.lock(inside, c.entry)
		if err != nil {
			return err
		}
		open.holds = true
		e.dismissStale(stored)
		if lock := e.admit(c, stored); lock != nil {
			defer func() { c.waited = time.Since(began) }()
			select {
			case <-lock.left:
			case <-time.After(min(max(holdTrips*time.Since(began), shortestHold), longestHold)):
			}
			e.dismissStale(stored)
		}
		if group = e.depart(e.takeFor(c)); len(group) == 0 {
			return errNoJobs
		}
		return e.execute(inside, open, e.plan(ctx, group, false))
	})
	return group, err
}

// dismissStale fails the waiting jobs that were built on another state of the entry than stored.
func (e *Engine) dismissStale(stored *State) {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	var stale []*Job
	for _, job := range q.waiting {
		if job.Pending() && slices.ContainsFunc(job.Changes, func(change Change) bool {
			return change.Before.ID == stored.ID && !change.Before.Job.Pending() && !change.Before.Same(stored)
		}) {
			stale = append(stale, job)
		}
	}
	if len(stale) > 0 {
		q.losses.note(stored.ID)
		e.settle(&Superseded{stored}, stale...)
	}
}

func (e *Engine) takeFor(c *contest) []*Job {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	return e.take(c.entry)
}

// goesOn closes the contest unless a call waits for it, or a job is ready and the entry still contended.
func (e *Engine) goesOn(c *contest) bool {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if c.next != nil && c.next.awaited.Load() > 1 || q.losses.contended(c.entry) && slices.ContainsFunc(q.waiting, func(job *Job) bool {
		return job.Pending() && !slices.ContainsFunc(job.after, (*Job).Pending) && q.contended(job) == c.entry
	}) {
		return true
	}
	delete(q.contests, c.entry)
	e.openLane()
	return false
}
