package lineage

import (
	"context"
	"sync/atomic"
)

// Watch tells a transport whether the handler behind it has acted through other
// calls. Without `once`, running that handler again would repeat them.
type Watch struct {
	outer *Watch
	// parent is the call under which the transport makes its own.
	parent *Invocation
	acted  atomic.Bool
}

type watchKey struct{}

// Watching returns the context for a transport's call, and the watch on its handler.
func Watching(ctx context.Context) (context.Context, *Watch) {
	outer, _ := ctx.Value(watchKey{}).(*Watch)
	watch := &Watch{outer: outer, parent: Serving(ctx)}
	return context.WithValue(ctx, watchKey{}, watch), watch
}

// Acting notes that a call which may change state is about to be made with ctx.
// [Next] does so itself for a `once` target.
func Acting(ctx context.Context) {
	for watch, _ := ctx.Value(watchKey{}).(*Watch); watch != nil; watch = watch.outer {
		if Serving(ctx) != watch.parent {
			watch.acted.Store(true)
		}
	}
}

// Acted reports whether such a call was made at any depth. It is false of a nil watch.
func (w *Watch) Acted() bool { return w != nil && w.acted.Load() }
