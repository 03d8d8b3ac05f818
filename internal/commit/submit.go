package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// maxQueueBytes is where calls start to wait for room.
const maxQueueBytes = 64 << 20

// Commit submits writes and waits for them.
func (e *Engine) Commit(ctx context.Context, writes ...Write) error {
	if err := e.Room(ctx); err != nil {
		return err
	}
	job := &Job{Writes: writes}
	if err := e.Submit(job); err != nil {
		return err
	}
	return e.Wait(ctx, job)
}

// Room waits until the queue has room. Submit itself never waits, because jobs
// for one entry must enter in the order in which they were built.
func (e *Engine) Room(ctx context.Context) error {
	for q := &e.queue; q.bytes.Load() >= maxQueueBytes; {
		q.mu.Lock()
		if q.drained == nil {
			q.drained = make(chan struct{})
		}
		drained, full := q.drained, q.bytes.Load() >= maxQueueBytes
		q.mu.Unlock()
		if !full {
			break
		}
		select {
		case <-drained:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return ctx.Err()
}

// Submit queues a job. After an error the job must not be used.
func (e *Engine) Submit(job *Job) error {
	if err := job.measure(); err != nil {
		return err
	}
	job.done, job.queued = make(chan struct{}), time.Now()
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, change := range job.Changes {
		change.After.Job = job
		job.restOn(change.Before.Job)
	}
	for _, state := range job.Reads {
		job.restOn(state.Job)
	}
	if slices.ContainsFunc(job.after, (*Job).Failed) {
		return ErrRedo
	}
	for _, earlier := range job.after {
		earlier.followers = append(earlier.followers, job)
	}
	q.waiting = append(q.waiting, job)
	q.bytes.Add(int64(job.size))
	if len(job.after) == 0 {
		e.openLane()
	}
	return nil
}

func (j *Job) restOn(earlier *Job) {
	if (earlier.Pending() || earlier.Failed()) && !slices.Contains(j.after, earlier) {
		j.after = append(j.after, earlier)
	}
}

// Wait returns the job's result. If ctx ends first, the job is withdrawn where
// that harms nobody; otherwise it goes on, and the outcome is unknown.
func (e *Engine) Wait(ctx context.Context, job *Job) error {
	select {
	case <-job.done:
		return job.err
	case <-ctx.Done():
	}
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	job.abandoned = true
	if job.unwanted() {
		e.settle(ctx.Err(), job)
	}
	if job.Pending() {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ctx.Err())
	}
	return job.err
}

func (j *Job) unwanted() bool {
	return j.abandoned && !j.sending && !slices.ContainsFunc(j.followers, (*Job).Pending)
}

// finish ends jobs with one result.
func (e *Engine) finish(err error, jobs ...*Job) {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	e.settle(err, jobs...)
}

// settle is finish under the queue's lock. All that was built on a failed job
// fails in the same step, so nobody can build on it afterwards.
func (e *Engine) settle(err error, jobs ...*Job) {
	q := &e.queue
	var ended []*Job
	for len(jobs) > 0 {
		var orphans []*Job
		// Those built on an entry that was lost have lost it too. Otherwise the failure is not theirs.
		inherited := errors.Is(err, ErrStale)
		for _, job := range jobs {
			if !job.Pending() {
				continue
			}
			inherited = inherited && len(job.Changes) == 1 && len(job.Reads) == 0
			job.err = err
			job.settled.Store(true)
			q.bytes.Add(-int64(job.size))
			if err != nil {
				orphans = append(orphans, job.followers...)
			}
			// A hot entry's states would otherwise keep all their ancestors alive.
			job.after, job.followers, job.Reads = nil, nil, nil
			ended = append(ended, job)
		}
		if jobs = orphans; !inherited {
			err = ErrRedo
		}
	}
	for _, job := range ended {
		close(job.done)
	}
	if q.drained != nil && q.bytes.Load() < maxQueueBytes {
		close(q.drained)
		q.drained = nil
	}
	e.openLane()
}
