package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

// Optimism fails on a document that other processes write all the time: when a
// loser has run again, a rival has written again. So the calls to such a document
// wait until a round has locked it, run while rivals are kept out, and commit together.

const (
	// heldAfter is far longer than a healthy rival keeps a document.
	heldAfter = 200 * time.Millisecond
	// knockInterval is about how often a round tries for its lock. With the usual
	// backoff, those who have waited longest would try least, and a fifth is lost on a hot document.
	knockInterval = 3 * time.Millisecond
	// maxSlowRounds bounds the transactions that wait for slow handlers. Further ones share the common round.
	maxSlowRounds = 16
)

// locks is guarded by the engine's lock.
type locks struct {
	contention
	// waiting has the calls that want a lock, oldest first.
	waiting []*call
	// running means that a goroutine is making rounds.
	running bool
	// slow counts the rounds that run beside that goroutine's.
	slow int
}

// wanted is a document that a call would like a round to take.
type wanted struct {
	key store.Key
	// onlyRead means that the call's latest run left it unchanged.
	contended, onlyRead bool
}

// awaitLock waits until the contended documents among uses are locked. If the
// lock cannot be had, the call goes on without it. It is entered and left with the engine's lock held.
func (c *call) awaitLock(ctx context.Context, uses []*use) error {
	switch {
	case c.round != nil || !c.wantLock(uses):
		return nil
	case !c.queueForLock(ctx, store.ContentionLimit-c.contention.Waited()):
		return cmp.Or(ctx.Err(), ErrConflict)
	case c.recorded:
		return errRecorded
	}
	return nil
}

// lookUpUnderLock reports whether a round has shown that the call is no duplicate.
// A call that will wait for a round anyway then needs no read of its own, which would cost a sixth.
// It does not wait long, since a duplicate needs no lock.
func (c *call) lookUpUnderLock(ctx context.Context, uses []*use) bool {
	if c.Record == (store.Key{}) || !c.wantLock(uses) || !c.queueForLock(ctx, heldAfter) {
		return false
	}
	for _, u := range uses {
		u.fetched = u.entry.locked
	}
	if !c.unrecorded {
		c.leaveLock()
	}
	return c.unrecorded
}

// wantLock notes the documents for a round, and reports whether any of them is contended.
func (c *call) wantLock(uses []*use) bool {
	contended := func(u *use) bool { return c.engine.locks.contended(u.entry.key) }
	if !slices.ContainsFunc(uses, contended) {
		return false
	}
	c.wanted = make([]wanted, 0, len(uses))
	for _, u := range uses {
		// A missing document is mostly one that the call is about to insert.
		if s := u.next(); contended(u) || s == nil || s.doc != nil {
			c.wanted = append(c.wanted, wanted{u.entry.key, contended(u), u.onlyRead})
		}
	}
	return true
}

func (c *call) wantsLocked(key store.Key) bool {
	return slices.ContainsFunc(c.wanted, func(w wanted) bool { return w.key == key })
}

// queueForLock reports false if ctx ended, or the limit passed, before a round took the call.
func (c *call) queueForLock(ctx context.Context, limit time.Duration) bool {
	l := &c.engine.locks
	c.yieldTurns()
	c.recorded, c.unrecorded, l.waiting = false, false, append(l.waiting, c)
	c.engine.startRounds()
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return c.sleep(ctx, &l.waiting) == nil
}
