// Package background starts and stops the goroutine of a relay or a consumer.
package background

import (
	"context"
	"sync"
	"time"
)

// Work takes up nothing new once wanted has ended, and drops what it has in hand once life has.
type Work func(life, wanted context.Context)

// Worker runs one Work at a time. The zero value is stopped.
type Worker struct {
	mu            sync.Mutex
	finish, abort context.CancelFunc
	done          chan struct{}
}

// Start runs the work that prepare returns. A running worker stays as it is.
func (w *Worker) Start(prepare func() (Work, error)) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.done != nil {
		return nil
	}
	work, err := prepare()
	if err != nil {
		return err
	}
	life, abort := context.WithCancel(context.Background())
	wanted, finish := context.WithCancel(life)
	done := make(chan struct{})
	w.finish, w.abort, w.done = finish, abort, done
	go func() {
		defer close(done)
		work(life, wanted)
	}()
	return nil
}

// Stop waits for the work to finish, or aborts it when ctx ends.
func (w *Worker) Stop(ctx context.Context) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	done := w.done
	if done == nil {
		return nil
	}
	w.done = nil
	defer w.abort()
	w.finish()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Sleep reports whether the whole pause went by before ctx ended.
func Sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-time.After(pause):
		return true
	case <-ctx.Done():
		return false
	}
}
