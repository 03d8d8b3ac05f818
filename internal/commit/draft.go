package commit

import (
	"context"
	"errors"
	"sync"
)

// ErrNoDraft means that something was to be added to a commit outside any
// handler that commits, or after that handler had returned.
var ErrNoDraft = errors.New("no commit to join: use the context of a running handler that writes, or of a running Once callback")

// Draft collects what other packages add to the commit of one run of a handler.
type Draft struct {
	Engine *Engine

	mu        sync.Mutex
	parts     []Part
	slots     []any
	closed    bool
	discarded bool
}

// Part makes writes once the entries' new states are known. It may be called
// again with later states, and must be quick: the entries' turns are held.
type Part func(changes []Change) ([]Write, error)

type draftKey struct{}

// WithDraft returns a context that carries draft. A nil draft hides an outer one.
func WithDraft(ctx context.Context, draft *Draft) context.Context {
	return context.WithValue(ctx, draftKey{}, draft)
}

// DraftOf returns the draft of the handler that ctx belongs to.
func DraftOf(ctx context.Context) (*Draft, error) {
	if draft, _ := ctx.Value(draftKey{}).(*Draft); draft != nil {
		return draft, nil
	}
	return nil, ErrNoDraft
}

// Add joins a part to the commit.
func (d *Draft) Add(part Part) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return ErrNoDraft
	}
	d.parts = append(d.parts, part)
	return nil
}

// Slot returns the draft's one value of type T, in which a package keeps what it
// knows of the run. The first to ask supplies it.
func Slot[T any](d *Draft, first *T) *T {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, slot := range d.slots {
		if kept, ok := slot.(*T); ok {
			return kept
		}
	}
	d.slots = append(d.slots, first)
	return first
}

// Discard asks that the run commit nothing.
func (d *Draft) Discard() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.discarded = true
}

// Close is called when the handler has returned, and reports whether it discarded its run.
func (d *Draft) Close() (discarded bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	return d.discarded
}

// Writes returns the writes of a closed draft.
func (d *Draft) Writes(changes []Change) ([]Write, error) {
	var writes []Write
	for _, part := range d.parts {
		more, err := part(changes)
		if err != nil {
			return nil, err
		}
		writes = append(writes, more...)
	}
	return writes, nil
}
