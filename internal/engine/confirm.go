package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/oncebox/oncebox/internal/store"
)

// keepTurnsFrom is the run from which a body keeps its turns while it calls out.
// Giving them up spares deadlocks, but on a busy document it would lose every time.
const keepTurnsFrom = 3

// confirm ends an attempt that writes nothing. Its result is reported only if the
// states behind it were true together at some moment of the call.
func (a *Attempt) confirm(ctx context.Context, result error) (rerun bool, err error) {
	e := a.engine
	e.mu.Lock()
	checked, err := a.checkStates(ctx, result)
	e.mu.Unlock()
	switch {
	case ctx.Err() != nil && errors.Is(result, ctx.Err()):
		return false, result
	case err != nil:
		return a.afterFailure(ctx, err)
	case checked:
		return false, result
	}
	return false, a.unlessRecorded(ctx, result)
}

// checkStates returns [ErrRerun] if the states were not true. It reports whether it has looked in the inbox too.
func (a *Attempt) checkStates(ctx context.Context, result error) (sawInbox bool, err error) {
	defer a.yield()
	// A fault need not be proved as an answer must, and a rerun could repeat what the body did.
	fault := result != nil && (a.Refused == nil || !a.Refused(result))
	fromSnapshot := !slices.ContainsFunc(a.read, func(u *use) bool { return u.state != u.pinned && !u.generated })
	if fromSnapshot || fault && a.isFresh() && (a.left || !a.discovered) {
		return false, nil
	}
	// No read can show a state that a later call of this process has replaced by
	// then. So the check goes into the queue, in its place between the two.
	if slices.ContainsFunc(a.read, func(u *use) bool { return u.state.writer.pending() }) && a.moved() == nil {
		u := a.enqueue(&draft{})
		a.yield()
		if a.unlocked(func() error { return a.engine.wait(ctx, u) }) == nil {
			return false, nil
		}
	}
	a.yield()
	if err := a.awaitWriters(ctx); err != nil {
		return false, err
	}
	return true, a.compareWithSnapshot(ctx)
}

// Leave must be called before a body acts outside its call, as by calling another
// operation. It returns once the states read so far are durable and were current
// during the call. It gives up the turns, or calls from x to y and from y to x would deadlock.
func (a *Attempt) Leave(ctx context.Context) error {
	var interrupted error
	err := a.do(func() (err error) {
		a.ReachOut()
		if a.left = true; a.direct {
			return nil
		}
		if a.runs < keepTurnsFrom {
			a.yield()
		}
		if err = a.awaitWriters(ctx); err == nil && !a.isFresh() {
			err = a.compareWithSnapshot(ctx)
		}
		if ctx.Err() != nil {
			// It may be the context of that one action, so the body decides what follows.
			interrupted, err = err, nil
		}
		return err
	})
	if errors.Is(err, ErrOver) {
		return nil // a goroutine may outlive the body that started it
	}
	return cmp.Or(err, interrupted)
}

func (c *call) isFresh() bool {
	return !slices.ContainsFunc(c.read, func(u *use) bool { return u.state.trueAfter < c.began })
}

func (c *call) isPinned(uses []*use) bool {
	return slices.ContainsFunc(uses, func(u *use) bool { return u.pinned != nil })
}

// awaitWriters waits until the states that the attempt read have committed. It returns [ErrRerun] if one never will.
func (c *call) awaitWriters(ctx context.Context) error {
	for _, u := range c.read {
		if err := c.awaitUnit(ctx, u.state.writer); err != nil {
			return err
		}
		if u.state.writer.failed() {
			return ErrRerun
		}
	}
	return nil
}

// awaitUnit waits for a unit, which may be nil, to end.
func (c *call) awaitUnit(ctx context.Context, u *unit) error {
	if !u.pending() {
		return nil
	}
	c.leaveLock() // the unit may be waiting for the round, and the round for this call
	return c.unlocked(func() error { return await(ctx, u.done) })
}

// compareWithSnapshot returns [ErrRerun] if a snapshot shows other states than the
// attempt read, or the call's record. The rerun starts from that snapshot, so
// that its answer needs no proof however busy the documents are.
func (c *call) compareWithSnapshot(ctx context.Context) error {
	if err := c.pin(ctx, c.read); err != nil {
		return err
	}
	if c.outcome.Duplicate != nil || slices.ContainsFunc(c.read, func(u *use) bool { return !bytes.Equal(u.state.doc, u.pinned.doc) }) {
		return ErrRerun
	}
	for _, u := range c.read {
		u.state.trueAfter, u.pinned = max(u.state.trueAfter, u.pinned.trueAfter), nil
	}
	return nil
}

// pin reads a snapshot of the documents and the record.
func (c *call) pin(ctx context.Context, uses []*use) error {
	c.unpin()
	began := c.engine.tick()
	docs, err := c.readDurable(ctx, c.engine.snapshots, uses, true)
	if err != nil {
		return err
	}
	for i, u := range uses {
		u.pinned, u.fetched = &state{doc: docs[i], trueAfter: began, arrived: c.engine.tick()}, true
	}
	return nil
}

// unpin reports whether there was a snapshot to forget.
func (c *call) unpin() (pinned bool) {
	for _, u := range c.uses {
		pinned, u.pinned = pinned || u.pinned != nil, nil
	}
	return pinned
}

// unlessRecorded returns result, unless the inbox shows that a duplicate has
// committed. Whatever stopped this arrival may have been that duplicate's write.
func (c *call) unlessRecorded(ctx context.Context, result error) error {
	c.yieldNow()
	if c.Record == (store.Key{}) {
		return result
	}
	docs, err := c.engine.snapshots.read(ctx, []store.Key{c.Record})
	if err != nil {
		return err
	}
	if c.outcome.Duplicate = docs[0]; docs[0] != nil {
		return nil
	}
	return result
}
