package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

// How a unit can end, apart from the store's errors and [ErrRerun], which means
// that it started from the state of a unit that did not commit.
var (
	// errStale means that a document is no longer in the state that the unit read.
	errStale = errors.New("a document has changed")
	// errBlocked means that another open transaction holds something that the unit writes.
	errBlocked = errors.New("another transaction is in the way")
)

// unit is all that one call read and wants to write. It is plain data, so sending it again reruns no user code.
type unit struct {
	accesses  []access
	writes    []store.Write
	committed func()
	size      int
	since     time.Time
	// began is when its call did, on the engine's clock.
	began uint64
	// done is closed when the unit has ended, and err is set by then.
	done chan struct{}
	err  error

	// The rest is guarded by the engine's lock.
	ended bool
	// leaders are the units whose uncommitted states this one starts from, and followers the reverse.
	leaders, followers []*unit
	// group numbers the latest group that the unit was put in. It is zero while the unit is in the queue.
	group uint64
	// sending means that a transaction has the unit, so only that transaction's owner may end it.
	sending   bool
	abandoned bool
}

// access is a unit's use of one document. after is nil if it only reads it.
type access struct {
	entry         *entry
	before, after *state
	// unread means that the call took the state from memory, and no read has shown it since the call began.
	unread bool
}

// pending reports whether the unit has yet to end. A nil unit, the writer of a state that was read, has not.
func (u *unit) pending() bool { return u != nil && !u.ended }

// failed reports whether the unit has ended without being known to have committed.
func (u *unit) failed() bool { return u != nil && u.ended && u.err != nil }

// accessesOf describes what an attempt read, and what a draft makes of that.
func accessesOf(read []*use, d *draft) []access {
	accesses := make([]access, len(read))
	for i, u := range read {
		accesses[i] = access{entry: u.entry, before: u.state}
		if doc, changed := d.changes[u]; changed {
			accesses[i].after = &state{doc: doc}
		}
	}
	return accesses
}

// enqueue makes a unit, whose new states become current at once. It runs under the engine's lock.
func (c *call) enqueue(d *draft) *unit {
	e := c.engine
	u := &unit{accesses: accessesOf(c.read, d), size: d.size, since: time.Now(), began: c.began, done: make(chan struct{})}
	if d.Work != nil {
		u.writes, u.committed = d.Writes, d.Committed
	}
	for i := range u.accesses {
		a := &u.accesses[i]
		a.entry.users++
		a.unread = a.before.doc != nil && a.before.trueAfter < c.began
		if current := a.entry.current(); current != nil {
			a.before = current // it has the same content, but may have another writer
		} else {
			a.entry.stored = a.before // an assumption, which any read replaces
		}
		if leader := a.before.writer; leader.pending() && !slices.Contains(u.leaders, leader) {
			u.leaders, leader.followers = append(u.leaders, leader), append(leader.followers, u)
		}
		if a.after != nil {
			a.after.writer, a.after.previous, a.before.replacer, a.entry.pending = u, a.before, u, a.after
		}
	}
	e.memory.queued += u.size
	e.queue.add(u)
	return u
}

// wait returns the unit's result. If ctx ends first, the unit is withdrawn where
// that harms nobody. Otherwise it goes on, and the outcome is unknown.
func (e *Engine) wait(ctx context.Context, u *unit) error {
	if await(ctx, u.done) == nil {
		return u.err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if u.abandoned = true; u.unwanted() {
		e.fail(ctx.Err(), u)
	}
	if u.pending() {
		return fmt.Errorf("%w: %w", store.ErrOutcomeUnknown, ctx.Err())
	}
	return u.err
}

func (u *unit) unwanted() bool {
	return u.abandoned && !u.sending && !slices.ContainsFunc(u.followers, (*unit).pending)
}

// succeed ends the units of a transaction that began at the given time and committed. It runs under the engine's lock.
func (e *Engine) succeed(units []*unit, began uint64) {
	for _, u := range units {
		u.ended = true
		for _, a := range u.accesses {
			a.before.trueAfter = max(a.before.trueAfter, began)
			if a.after != nil {
				e.learnCommitted(a.entry, a.after, began)
			}
		}
	}
	e.retire(units)
}

func (e *Engine) learnCommitted(n *entry, s *state, began uint64) {
	s.previous, s.trueAfter, s.arrived = nil, began, e.tick()
	if n.pending == s {
		n.pending = nil
	}
	// A lock was taken after this commit, and so has seen this state or a newer one.
	if !n.locked {
		n.stored, n.learned = s, e.tick()
	}
}

// fail ends units with an error. All that was built on them fails in the same
// step, so nobody can build on it afterwards. It runs under the engine's lock.
func (e *Engine) fail(err error, units ...*unit) {
	var ended []*unit
	for ; len(units) > 0; err = ErrRerun {
		var followers []*unit
		for _, u := range units {
			if u.pending() {
				u.ended, u.err = true, err
				ended, followers = append(ended, u), append(followers, u.followers...)
			}
		}
		units = followers
	}
	for _, u := range ended {
		for _, a := range u.accesses {
			for n := a.entry; n.pending != nil && n.pending.writer.failed(); {
				if n.pending = n.pending.previous; n.pending.writer == nil || n.pending.writer.ended && !n.pending.writer.failed() {
					n.pending = nil
				}
			}
		}
	}
	e.retire(ended)
}

func (e *Engine) retire(ended []*unit) {
	bytes := 0
	for _, u := range ended {
		for _, a := range u.accesses {
			e.release(a.entry)
		}
		// A busy document's states would otherwise keep all their ancestors alive.
		u.accesses, u.writes, u.committed, u.leaders, u.followers = nil, nil, nil, nil, nil
		bytes += u.size
		close(u.done)
	}
	e.dequeued(bytes)
	e.queue.lanes.wake()
}
