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
	// streak counts the losses since this process last wrote the entry.
	streak int
}

// noteLoss is told that another process wrote the entry first, and returns the streak.
func (e *Engine) noteLoss(entry string) int {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	now := time.Now()
	last := e.queue.losses.recent(entry, now)
	e.queue.losses.set(entry, loss{at: now, contended: !last.at.IsZero(), streak: last.streak + 1})
	return last.streak + 1
}

// noteHeld is told that another transaction is keeping the entry.
func (e *Engine) noteHeld(entry string) {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	now := time.Now()
	e.queue.losses.set(entry, loss{at: now, contended: true, streak: e.queue.losses.recent(entry, now).streak})
}

func (e *Engine) noteWins(group []*Job) {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	for _, job := range group {
		for _, change := range job.Changes {
			if last := e.queue.losses[change.After.ID]; last.streak > 0 {
				last.streak = 0
				e.queue.losses[change.After.ID] = last
				if r := e.queue.reserved[change.After.ID]; r != nil {
					r.release()
				}
			}
		}
	}
}

func (l losses) recent(entry string, now time.Time) loss {
	if last, known := l[entry]; known && now.Sub(last.at) < lossMemory {
		return last
	}
	return loss{}
}

func (l losses) set(entry string, latest loss) {
	if len(l) >= maxLosses {
		clear(l)
	}
	l[entry] = latest
}

// contended returns the job's first contended entry, or "".
func (l losses) contended(job *Job, now time.Time) string {
	for _, change := range job.Changes {
		if l.recent(change.After.ID, now).contended {
			return change.After.ID
		}
	}
	return ""
}
