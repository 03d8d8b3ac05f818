package commit

import "time"

const (
	lossMemory = time.Second
	maxLosses  = 4096
)

// losses remembers the entries lately lost to other processes. One loss is
// chance; a second soon after makes the entry contended.
type losses map[string]loss

type loss struct {
	at        time.Time
	contended bool
}

// noteLoss is told that another transaction wrote the entry first, or is keeping it.
func (e *Engine) noteLoss(entry string) {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.losses) >= maxLosses {
		clear(q.losses)
	}
	now := time.Now()
	q.losses[entry] = loss{at: now, contended: now.Sub(q.losses[entry].at) < lossMemory}
}

// contended returns the job's first entry that other processes fight over, or "".
func (q *queue) contended(job *Job, now time.Time) string {
	for _, change := range job.Changes {
		id := change.After.ID
		if last := q.losses[id]; last.contended && now.Sub(last.at) < lossMemory || q.contests[id] != nil {
			return id
		}
	}
	return ""
}
