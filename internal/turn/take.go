package turn

import (
	"context"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/commit"
)

// A turn is measured in ticks while others wait. A pause of the whole process
// counts as one, so it does not cost a quick handler its turn.
const (
	tick           = 10 * time.Millisecond
	firstAllowance = 5
	// maxAllowance is what a call can work up to by overrunning: each time it gets twice as long,
	// or a slow handler on a busy entry would never commit.
	maxAllowance = 320
)

// Under makes the call leave a lock on its entry when it next gives up its turns.
func (h *Hold) Under(lock *commit.Lock) {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	h.lock = lock
}

// Take waits for the turn on each entry, and returns the states to start from.
// The entries must have been observed.
func (h *Hold) Take(ctx context.Context) ([]*commit.State, error) {
	t := h.table
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, e := range h.sorted {
		if e.holder == nil {
			e.holder = h
		} else if err := h.queue(ctx, e); err != nil {
			h.yield()
			return nil, err
		}
	}
	h.bases = make([]*node, len(h.entries))
	states := make([]*commit.State, len(h.entries))
	for i, e := range h.entries {
		if e.holder == h {
			e.ticks = 0
		}
		h.bases[i] = t.current(e)
		states[i] = h.bases[i].State
	}
	return states, nil
}

// queue is entered and left with the table's lock held.
func (h *Hold) queue(ctx context.Context, e *entry) error {
	t := h.table
	if h.granted == nil {
		h.granted = make(chan struct{}, 1)
	}
	e.waiting = append(e.waiting, h)
	if e.timer == nil {
		e.timer = time.AfterFunc(tick, func() { t.tick(e) })
	}
	t.mu.Unlock()
	select {
	case <-h.granted:
		t.mu.Lock()
		return nil
	case <-ctx.Done():
		t.mu.Lock()
		if at := slices.Index(e.waiting, h); at >= 0 {
			e.waiting = slices.Delete(e.waiting, at, at+1)
		} else {
			<-h.granted
		}
		return ctx.Err()
	}
}

func (t *Table) tick(e *entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(e.waiting) == 0 {
		e.timer = nil
		return
	}
	if e.ticks++; e.ticks > e.holder.allowance {
		e.holder.allowance = min(2*e.holder.allowance, maxAllowance)
		e.pass()
	}
	e.timer.Reset(tick)
}

// Yield gives up the turns that the call still has. Any goroutine may call it.
func (h *Hold) Yield() {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	h.yield()
}

func (h *Hold) yield() {
	h.lock.Leave()
	h.lock = nil
	for _, e := range h.entries {
		if e.holder == h {
			e.pass()
		}
	}
}

func (e *entry) pass() {
	e.holder, e.ticks = nil, 0
	if len(e.waiting) > 0 {
		e.holder, e.waiting[0] = e.waiting[0], nil
		e.waiting = e.waiting[1:]
		e.holder.granted <- struct{}{}
	}
}
