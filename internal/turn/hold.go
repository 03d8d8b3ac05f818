package turn

import (
	"context"
	"slices"
	"strings"

	"github.com/oncebox/oncebox/internal/commit"
)

// Hold is one call's interest in its entries, from before it reads them until
// its job has settled. That span is what keeps an old read from being taken
// for news.
type Hold struct {
	table *Table
	// entries are in the caller's order, and sorted in the order that turns are taken in.
	entries, sorted []*entry
	bases           []*node
	allowance       int
	granted         chan struct{}
	job             *commit.Job
	// lock, if set, is left when the turns are given up.
	lock *commit.Lock
}

// Hold registers a call for distinct entries. It must be released.
func (t *Table) Hold(ids []string) *Hold {
	h := &Hold{table: t, entries: make([]*entry, len(ids)), allowance: firstAllowance}
	t.mu.Lock()
	if t.entries == nil {
		t.entries = map[string]*entry{}
	}
	for i, id := range ids {
		e := t.entries[id]
		if e == nil {
			e = &entry{id: id}
			t.entries[id] = e
		}
		e.holds++
		h.entries[i] = e
	}
	t.mu.Unlock()
	if h.sorted = h.entries; len(ids) > 1 {
		h.sorted = slices.SortedFunc(slices.Values(h.entries), func(a, b *entry) int { return strings.Compare(a.id, b.id) })
	}
	return h
}

// Release ends the hold. If its caller left a job behind, that happens when the job has settled.
func (h *Hold) Release(engine *commit.Engine) {
	if h.job.Pending() {
		engine.Go(func(context.Context) {
			<-h.job.Done()
			h.Release(engine)
		})
		return
	}
	t := h.table
	t.mu.Lock()
	defer t.mu.Unlock()
	h.yield()
	for _, e := range h.entries {
		if e.holds--; e.holds == 0 {
			delete(t.entries, e.id)
		} else if e.known != nil {
			t.trim(e)
		}
	}
}

// trim forgets the committed states behind a line of pending ones, which on a hot entry never ends.
func (t *Table) trim(e *entry) {
	if e.trimmed++; e.trimmed < e.holds {
		return
	}
	e.trimmed = 0
	for n := t.current(e); n != nil; n = n.previous {
		if !n.Job.Pending() && !n.Job.Failed() {
			t.learn(e, n)
		}
	}
}

// Now is the time to pass to Observe for a read that is about to begin.
func (h *Hold) Now() uint64 {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	return h.table.clock
}

// Overtaken reports whether each entry has a write of this process under way, so that
// a call would start from that state rather than from one that it read.
func (h *Hold) Overtaken() bool {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	return len(h.entries) > 0 && !slices.ContainsFunc(h.entries, func(e *entry) bool { return e.tip == nil || !e.tip.Job.Pending() })
}

// Observe takes in what a read found for each entry.
func (h *Hold) Observe(states []*commit.State, began uint64) {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	for i, e := range h.entries {
		h.table.observe(e, states[i], began)
	}
}

// Committed waits until the states that Take returned are durable. It returns
// [commit.ErrRedo] if one never will be.
func (h *Hold) Committed(ctx context.Context, states []*commit.State) error {
	for _, state := range states {
		if err := await(ctx, state.Job); err != nil {
			return err
		}
		if state.Job.Failed() {
			return commit.ErrRedo
		}
	}
	return nil
}

// Stood reports whether the states that Take returned were true at some moment
// of the call, given a certain read made since: either it found them, or this
// process has gone on to replace them.
func (h *Hold) Stood(ctx context.Context, read []*commit.State) (bool, error) {
	for i, base := range h.bases {
		if base.Same(read[i]) {
			continue
		}
		h.table.mu.Lock()
		next := base.next
		h.table.mu.Unlock()
		if err := await(ctx, next); err != nil || next == nil || next.Failed() {
			return false, err
		}
	}
	return true, nil
}

// Submit queues a job built on the states that Take returned, and gives up the
// turn. It returns [commit.ErrStale] if an entry has moved on since.
func (h *Hold) Submit(ctx context.Context, engine *commit.Engine, job *commit.Job) error {
	for {
		rival, err := h.trySubmit(engine, job)
		if rival == nil {
			return err
		}
		// The race is lost only if the rival commits.
		if err := await(ctx, rival); err != nil {
			return err
		}
	}
}

func (h *Hold) trySubmit(engine *commit.Engine, job *commit.Job) (rival *commit.Job, err error) {
	t := h.table
	t.mu.Lock()
	defer t.mu.Unlock()
	defer h.yield()
	for i, base := range h.bases {
		switch now := t.current(h.entries[i]); {
		case base.Job.Failed():
			return nil, commit.ErrRedo
		case now == base, !now.Job.Pending() && !base.Job.Pending() && now.Same(base.State):
		case base.next.Pending():
			return base.next, nil
		default:
			return nil, commit.ErrStale
		}
	}
	changes := job.Changes // which are in the order of the entries, and the engine's once submitted
	if err := engine.Submit(job); err != nil {
		return nil, err
	}
	h.job = job
	for i, base := range h.bases {
		if e := h.entries[i]; len(changes) > 0 && changes[0].Before == base.State {
			now := t.current(e)
			base.next, now.next = job, job
			e.tip, changes = &node{State: changes[0].After, previous: base}, changes[1:]
		}
	}
	return nil, nil
}

func await(ctx context.Context, job *commit.Job) error {
	if job.Pending() {
		select {
		case <-job.Done():
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
