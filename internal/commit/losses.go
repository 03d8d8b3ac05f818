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
	at       time.Time
	repeated bool
}

func (l losses) note(entry string) {
	if len(l) >= maxLosses {
		clear(l)
	}
	now := time.Now()
	l[entry] = loss{at: now, repeated: now.Sub(l[entry].at) < lossMemory}
}

func (l losses) contended(entry string) bool {
	last := l[entry]
	return last.repeated && time.Since(last.at) < lossMemory
}

// noteLoss is told that another transaction wrote the entry first, or is keeping it.
func (e *Engine) noteLoss(entry string) {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	e.queue.losses.note(entry)
}

// contended returns the job's first entry that other processes fight over, or "".
func (q *queue) contended(job *Job) string {
	for _, change := range job.Changes {
		if id := change.After.ID; q.losses.contended(id) || q.contests[id] != nil {
			return id
		}
	}
	return ""
}
