package commit

import "time"

const (
	lossMemory = time.Second
	maxLosses  = 4096
)

// losses remembers the entries lately lost to other processes. One loss is
// chance; two in a row make the entry contended.
type losses map[string]loss

type loss struct {
	at    time.Time
	again bool
}

func (e *Engine) noteLoss(entry string) {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.losses == nil || len(q.losses) >= maxLosses {
		q.losses = losses{}
	}
	now := time.Now()
	q.losses[entry] = loss{at: now, again: now.Sub(q.losses[entry].at) < lossMemory}
}

// contended returns the job's first contended entry, or "".
func (l losses) contended(job *Job, now time.Time) string {
	for _, change := range job.Changes {
		if last := l[change.After.ID]; last.again && now.Sub(last.at) < lossMemory {
			return change.After.ID
		}
	}
	return ""
}
