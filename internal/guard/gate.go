// Package guard holds what stands around every call: the gate that counts it,
// the wait for its twins, and the net under its handler.
package guard

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// MaxCalls bounds the calls that one component or box has under way.
const MaxCalls = 50_000

// Errors that reach users are documented where the public packages export them.
var (
	ErrStopped    = errors.New("not taking calls")
	ErrOverloaded = fmt.Errorf("more than %d calls are under way and nothing was written; retry under the same identity", MaxCalls)
)

// Gate admits calls until it is closed. The zero value is open.
type Gate struct {
	mu      sync.Mutex
	running int
	empty   chan struct{} // made by Close
}

// Enter admits a call, which must then Leave. A nested call, one that a running
// call makes, is let in while the gate is closing, so that its maker can finish.
func (g *Gate) Enter(nested bool) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.empty != nil && (!nested || g.running == 0):
		return fmt.Errorf("%w: it has been stopped", ErrStopped)
	case g.running >= MaxCalls:
		return ErrOverloaded
	}
	g.running++
	return nil
}

// Leave ends a call.
func (g *Gate) Leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running--; g.running == 0 && g.empty != nil {
		close(g.empty)
	}
}

// Close refuses new calls and waits for those that are running.
func (g *Gate) Close(ctx context.Context) error {
	g.mu.Lock()
	if g.empty == nil {
		if g.empty = make(chan struct{}); g.running == 0 {
			close(g.empty)
		}
	}
	empty, idle := g.empty, g.running == 0
	g.mu.Unlock()
	if idle {
		return nil
	}
	select {
	case <-empty:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("calls are still running: %w", ctx.Err())
	}
}
