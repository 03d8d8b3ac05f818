package operation

import (
	"context"
	"errors"
	"slices"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/lookup"
	"github.com/oncebox/oncebox/manifest"
)

// firstLook reads for the first attempt, and reports whether the read was a certain one.
func (c *call[In, Out]) firstLook(ctx context.Context) (certain bool, err error) {
	if c.declared.Type == manifest.Effect {
		// It mostly finds its entry and writes nothing, which would take a second read.
		return c.lookFor(ctx, true, nil)
	}
	locked := c.awaitLock(ctx, true)
	// A busy entry's stored state is about to be replaced, so it is left out. That write
	// may yet lose to another process, so only a call that would be rerun relies on it.
	if locked == nil && c.declared.Once && c.reruns() && c.hold.Overtaken() {
		return false, c.recall(ctx, false)
	}
	return c.lookFor(ctx, false, locked)
}

// lookAgain reads for the attempt after one that ended with loss.
func (c *call[In, Out]) lookAgain(ctx context.Context, certain bool, loss error) (wasCertain bool, err error) {
	newest := c.awaitLock(ctx, false)
	if winner, known := errors.AsType[*commit.Superseded](loss); known && newest == nil {
		newest = winner.By
	}
	return c.lookFor(ctx, certain, newest)
}

// awaitLock returns the state of a contended entry once it is locked, and otherwise nil.
func (c *call[In, Out]) awaitLock(ctx context.Context, first bool) *commit.State {
	if c.declared.Type == manifest.Observation {
		return nil
	}
	lock := c.engine.AwaitLock(ctx, c.ids, first)
	if lock == nil {
		return nil
	}
	c.hold.Under(lock)
	return lock.Stored
}

// lookFor looks twice if need be. A plain read is quicker, but may not yet show the newest state known.
func (c *call[In, Out]) lookFor(ctx context.Context, certain bool, newest *commit.State) (wasCertain bool, err error) {
	found, err := c.look(ctx, certain)
	behind := func(read *commit.State) bool { return read.ID == newest.ID && read.Version < newest.Version }
	if err == nil && c.record == nil && newest != nil && slices.ContainsFunc(found.Entries, behind) {
		certain = true
		_, err = c.look(ctx, certain)
	}
	return certain, err
}

// look reads the entries and the inbox, and replays the call if it is there.
func (c *call[In, Out]) look(ctx context.Context, certain bool) (lookup.Found, error) {
	began := c.hold.Now()
	found, err := c.reader.Read(ctx, lookup.Query{Entries: c.ids, Record: c.recordID(), Certain: certain})
	switch {
	case err != nil:
		return found, err
	case found.Record != nil:
		return found, c.replay(found.Record)
	}
	c.hold.Observe(found.Entries, began)
	return found, nil
}

// recall reads the inbox alone, and replays the call if it is there.
func (c *call[In, Out]) recall(ctx context.Context, certain bool) error {
	found, err := c.reader.Read(ctx, lookup.Query{Record: c.recordID(), Certain: certain})
	if found.Record != nil {
		return c.replay(found.Record)
	}
	return err
}
