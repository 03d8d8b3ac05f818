package call

import (
	"context"
	"fmt"
	"sync"
)

// MaxCalls bounds the calls that one component or box has under way.
const MaxCalls = 50_000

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

// insideKey marks the contexts of the calls that a gate has let in.
type insideKey struct{ gate *Gate }

// admit is Enter for a call that may be nested. Only this gate's own calls count
// as makers, since steady traffic from others would never let it close.
func (g *Gate) admit(ctx context.Context) (_ context.Context, nested bool, _ error) {
	nested = ctx.Value(insideKey{g}) != nil
	if err := g.Enter(nested); err != nil || nested {
		return ctx, nested, err
	}
	return context.WithValue(ctx, insideKey{g}, true), false, nil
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
