package commit

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
)

const (
	// knockInterval is about how often a held entry is tried, at first.
	knockInterval = 4 * time.Millisecond
	// An entry is held for a read and quick handlers, measured in round trips.
	holdTrips    = 10
	shortestHold = 20 * time.Millisecond
	longestHold  = 500 * time.Millisecond
)

var errNoJobs = errors.New("no job is left for the entry")

// contest commits the jobs of one contended entry, in transactions of their own,
// so that losing it sinks no other.
//
// Optimism fails here: by the time a loser has read again, a rival has written
// again. So the entry is locked first. Jobs that turn out stale fail, their calls
// read again and rerun while rivals are kept out, and all commit together.
type contest struct {
	entry string
	// awaited counts the calls that have yet to come back, under the queue's lock.
	awaited int
	back    chan struct{}
	// waited is how long the latest round took if it had to wait for calls, and else zero.
	waited time.Duration
}

// openContest runs under the queue's lock.
func (e *Engine) openContest(entry string) {
	if e.queue.contests[entry] == nil {
		c := &contest{entry: entry}
		e.queue.contests[entry] = c
		e.Go(func(ctx context.Context) { e.contest(ctx, c) })
	}
}

func (e *Engine) contest(ctx context.Context, c *contest) {
	for patience := (Patience{}); e.goesOn(c); {
		group, err := e.round(ctx, c)
		switch {
		case len(group) > 0:
			if patience = (Patience{}); e.land(group, err) != nil {
				e.aside(&trouble{jobs: group, err: err})
			}
			// The rivals have more calls waiting by now than this process has, so they go first.
			time.Sleep(min(2*c.waited, longestPause))
		case errors.Is(err, errNoJobs):
		case HasCode(err, codeWriteConflict) && patience.Waited() > ContentionLimit:
			e.finish(because(ErrConflict, err), e.takeFor(c)...)
			patience = Patience{}
		case HasCode(err, codeWriteConflict):
			e.noteLoss(c.entry)
			e.sessions.blockedFor(patience.Waited())
			time.Sleep(jittered(min(knockInterval+patience.Waited()/16, longestPause)))
		default:
			e.aside(&trouble{jobs: e.takeFor(c)})
		}
	}
}

// round is one transaction. It returns the jobs that were sent in it, if it got that far.
func (e *Engine) round(ctx context.Context, c *contest) (group []*Job, err error) {
	c.waited = 0
	e.queue.side <- struct{}{}
	defer func() { <-e.queue.side }()
	err = e.transaction(ctx, func(inside context.Context, _ *mongo.Session) error {
		began := time.Now()
		stored, err := e.lock(inside, c.entry)
		if err != nil {
			return err
		}
		if back := e.dismissStale(c, stored); back != nil {
			defer func() { c.waited = time.Since(began) }()
			e.noteLoss(c.entry)
			select {
			case <-back:
			case <-time.After(min(max(holdTrips*time.Since(began), shortestHold), longestHold)):
			}
			e.dismissStale(c, stored)
		}
		if group = e.depart(e.takeFor(c)); len(group) == 0 {
			return errNoJobs
		}
		return e.execute(inside, e.plan(ctx, group))
	})
	return group, err
}

// lock writes the one field that the jobs will write again, and returns the entry's version.
func (e *Engine) lock(ctx context.Context, entry string) (*State, error) {
	command := document.New(192).String("findAndModify", e.Name).
		Open("query").String("_id", entry).Close().
		Open("update").Open("$currentDate").Bool(UpdatedField, true).Close().Close().
		Open("fields").Int(VersionField, 1).Close().Done()
	var reply bson.Raw
	err := Bounded(ctx, 0, func(ctx context.Context) (err error) {
		reply, err = e.db.RunCommand(ctx, []byte(command)).Raw()
		return err
	})
	doc, _ := document.Get(reply, "value").DocumentOK()
	return ReadState(entry, doc), err
}

// dismissStale fails the waiting jobs that were built on another state than stored.
// If there were any, the channel is closed when as many calls have come back as will.
func (e *Engine) dismissStale(c *contest, stored *State) (back chan struct{}) {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	var stale, returning []*Job
	for _, job := range q.waiting {
		for _, change := range job.Changes {
			if !job.Pending() || change.Before.ID != c.entry {
				continue
			}
			if !change.Before.Job.Pending() && !change.Before.Same(stored) {
				stale = append(stale, job)
			}
			if job.Returns {
				returning = append(returning, job)
			}
		}
	}
	if len(stale) == 0 {
		return nil
	}
	e.settle(&Superseded{stored}, stale...)
	c.awaited, c.back = len(slices.DeleteFunc(returning, (*Job).Pending)), make(chan struct{})
	if c.awaited == 0 {
		close(c.back)
	}
	return c.back
}

// arrived is told of each new job for the entry, under the queue's lock.
func (c *contest) arrived() {
	if c.awaited--; c.awaited == 0 {
		close(c.back)
	}
}

func (e *Engine) takeFor(c *contest) []*Job {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	return e.take(c.entry)
}

// goesOn closes the contest unless a job for it is ready.
func (e *Engine) goesOn(c *contest) bool {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	if slices.ContainsFunc(q.waiting, func(job *Job) bool {
		return job.Pending() && !slices.ContainsFunc(job.after, (*Job).Pending) && q.contended(job, now) == c.entry
	}) {
		return true
	}
	delete(q.contests, c.entry)
	return false
}
