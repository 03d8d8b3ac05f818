package store

import (
	"context"
	"sync"
)

// Tasks runs the goroutines that an engine and its store share among calls.
// Such work must not end with any one caller's context.
type Tasks struct {
	life context.Context
	end  context.CancelFunc

	// A WaitGroup would not do, since the count may grow from zero while someone waits.
	mu      sync.Mutex
	running int
	idle    sync.Cond
}

// NewTasks returns a set with no goroutine.
func NewTasks() *Tasks {
	t := new(Tasks)
	t.life, t.end = context.WithCancel(context.Background())
	t.idle.L = &t.mu
	return t
}

// Life ends when Close stops waiting.
func (t *Tasks) Life() context.Context { return t.life }

// Go runs work under [Tasks.Life].
func (t *Tasks) Go(work func(context.Context)) {
	t.mu.Lock()
	t.running++
	t.mu.Unlock()
	go func() {
		defer t.done()
		work(t.life)
	}()
}

func (t *Tasks) done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.running--; t.running == 0 {
		t.idle.Broadcast()
	}
}

// Close waits for the work. If ctx ends first, the work is cut short.
func (t *Tasks) Close(ctx context.Context) {
	defer t.end()
	defer context.AfterFunc(ctx, t.end)()
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.running > 0 {
		t.idle.Wait()
	}
}
