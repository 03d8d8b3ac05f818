package commit

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncebox/oncebox/internal/lanes"
)

const (
	// maxSideLanes bounds the transactions of failed groups and contended entries.
	maxSideLanes = 8

	maxGroupJobs  = 1000
	maxGroupBytes = 8 << 20
)

type queue struct {
	mu      sync.Mutex
	waiting []*Job
	bytes   atomic.Int64
	// lastCommit is how long the latest group took, in nanoseconds.
	lastCommit atomic.Int64
	// written is closed when the latest group has sent its writes.
	written  atomic.Pointer[chan struct{}]
	drained  chan struct{}
	lanes    lanes.Count
	groups   uint64
	losses   losses
	contests map[string]*contest
	side     chan struct{}
}

func (q *queue) init() {
	q.side, q.losses, q.contests = make(chan struct{}, maxSideLanes), losses{}, map[string]*contest{}
}

// openLane runs under the queue's lock.
func (e *Engine) openLane() {
	if q := &e.queue; q.lanes.Open(len(q.waiting)) {
		e.Go(e.lane)
	}
}

func (e *Engine) lane(ctx context.Context) {
	lanes.GrowStack()
	for {
		// Callers that are ready to run get to join this group. Nobody waits if there are none.
		runtime.Gosched()
		group := e.nextGroup()
		if len(group) == 0 {
			return
		}
		if err := e.send(ctx, group, doubts{}); err != nil {
			e.aside(&trouble{jobs: group, err: err})
		}
	}
}

// AwaitWrites waits, briefly, until the latest group has only its commit left.
// Work that is prepared any sooner would only wait for that group's lane.
func (e *Engine) AwaitWrites() {
	if written := e.queue.written.Load(); written != nil {
		select {
		case <-*written:
		case <-time.After(lanes.Slow):
		}
	}
}

// nextGroup returns a lane's next group, or closes the lane.
func (e *Engine) nextGroup() (group []*Job) {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lanes.Wanted(len(q.waiting)) {
		group = e.take("")
	}
	if len(group) == 0 {
		q.lanes.Close()
		return nil
	}
	q.lanes.Depart()
	e.openLane()
	return group
}

// take runs under the queue's lock. It removes the oldest ready jobs that can
// share a transaction: those of one contended entry, or given "", those of none.
func (e *Engine) take(contended string) (group []*Job) {
	q := &e.queue
	q.groups++
	bytes := 0
	q.waiting = slices.DeleteFunc(q.waiting, func(job *Job) bool {
		if !job.Pending() {
			return true
		}
		if slices.ContainsFunc(job.after, func(earlier *Job) bool { return earlier.Pending() && earlier.group != q.groups }) {
			return false
		}
		if entry := q.contended(job); entry != contended {
			if entry != "" {
				e.openContest(entry)
			}
			return false
		}
		if len(group) > 0 && (len(group) == maxGroupJobs || bytes+job.size > maxGroupBytes) {
			return false
		}
		job.group, bytes, group = q.groups, bytes+job.size, append(group, job)
		return true
	})
	return group
}

// depart marks the jobs that are still wanted as being sent, and returns them.
func (e *Engine) depart(group []*Job) []*Job {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	for _, job := range slices.Backward(group) {
		if job.unwanted() {
			e.settle(context.Canceled, job)
		}
	}
	group = pending(group)
	for _, job := range group {
		job.sending = true
	}
	if len(group) > 0 {
		e.Telemetry.Group(len(group), time.Since(group[0].queued))
	}
	return group
}

// turnBack marks jobs whose transaction is known not to have committed.
func (e *Engine) turnBack(group []*Job) {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	for _, job := range group {
		job.sending = false
	}
}

func pending(jobs []*Job) []*Job {
	return slices.DeleteFunc(slices.Clone(jobs), func(job *Job) bool { return !job.Pending() })
}
