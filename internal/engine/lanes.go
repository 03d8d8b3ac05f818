package engine

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

const (
	// maxLanes lets one batch be made ready while the server works on another. One lane loses a sixth at 64 callers.
	maxLanes = 2
	// worthALane is how many calls must be waiting for a second lane. Opening one for any call loses a seventh at 16 callers.
	worthALane = 8
	// slowLane is when a second lane opens all the same, so that one unanswered command does not stop every call.
	slowLane = 10 * time.Millisecond
)

// lanes is the goroutines that send a queue's work in batches, for reads and
// commits alike. A lane lives only while there is work.
type lanes[Batch any] struct {
	// mu is the queue's lock. It is held for waiting and take, but not for send.
	mu      *sync.Mutex
	tasks   *store.Tasks
	waiting func() (calls int)
	take    func() (batch Batch, ok bool)
	send    func(context.Context, Batch)

	open     int
	departed time.Time
}

// wake opens a lane if the waiting calls are worth one. It runs under the queue's lock.
func (l *lanes[Batch]) wake() {
	if l.open < maxLanes && l.worthIt(l.open) {
		l.open++
		l.tasks.Go(l.run)
	}
}

func (l *lanes[Batch]) worthIt(otherLanes int) bool {
	calls := l.waiting()
	return calls > 0 && (otherLanes == 0 || calls >= worthALane || time.Since(l.departed) > slowLane)
}

func (l *lanes[Batch]) run(ctx context.Context) {
	for {
		batch, ok := l.next()
		if !ok {
			return
		}
		l.send(ctx, batch)
	}
}

// next returns the lane's next batch, or closes the lane.
func (l *lanes[Batch]) next() (batch Batch, ok bool) {
	// Callers that are ready to run get to join the batch. Nobody waits if there are none.
	// Without this, batches are smaller and a fifth is lost at 64 callers.
	for calls := -1; ; {
		runtime.Gosched()
		if l.mu.Lock(); l.waiting() <= calls || l.waiting() >= maxBatch {
			break
		}
		calls = l.waiting()
		l.mu.Unlock()
	}
	defer l.mu.Unlock()
	if l.worthIt(l.open - 1) {
		batch, ok = l.take()
	}
	if !ok {
		l.open--
		return batch, false
	}
	l.departed = time.Now()
	l.wake()
	return batch, true
}
