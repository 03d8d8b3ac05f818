package engine

import (
	"cmp"
	"context"
	"errors"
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
)

// locks is guarded by the engine's lock.
type locks struct {
	contention
	// waiting has the calls that want a lock, oldest first.
	waiting []*call
	// running means that a goroutine is making rounds.
	running bool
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

func (e *Engine) startRounds() {
	if !e.locks.running {
		e.locks.running = true
		e.tasks.Go(e.makeRounds)
	}
}

// nextRound returns a round with the documents to lock. If there are none, it returns nil and the rounds end.
func (e *Engine) nextRound() *lockRound {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := &e.locks
	r := &lockRound{keeps: l.overtaken.lasting(), keys: map[store.Key]bool{}, idle: make(chan struct{})}
	r.wide = r.keeps || time.Since(l.widened) < lossMemory
	for _, c := range l.waiting {
		if len(r.keys) >= maxBatch || slices.ContainsFunc(c.wanted, func(w wanted) bool { return r.takes(w) && l.held[w.key] }) {
			continue
		}
		for _, w := range c.wanted {
			if r.takes(w) {
				r.keys[w.key] = r.keys[w.key] || !w.onlyRead && (w.contended || r.keeps)
			}
		}
	}
	if l.running = len(r.keys) > 0; !l.running {
		return nil
	}
	return r
}

func (e *Engine) makeRounds(ctx context.Context) {
	backoff := store.Backoff{Longest: knockInterval}
	for r := e.nextRound(); r != nil; r = e.nextRound() {
		if errors.Is(e.round(ctx, r), store.ErrWriteConflict) {
			if backoff.Wait(ctx, heldAfter) {
				continue
			}
			e.setAsideHeld(ctx, r.sortedKeys(true))
		}
		backoff = store.Backoff{Longest: knockInterval}
	}
}

// setAsideHeld finds, by halving, a document that cannot be locked, and waits for it in a goroutine of its own.
func (e *Engine) setAsideHeld(ctx context.Context, keys []store.Key) {
	for len(keys) > 1 {
		if half := len(keys) / 2; e.isHeld(ctx, keys[:half]) {
			keys = keys[:half]
		} else {
			keys = keys[half:]
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, key := range keys {
		e.locks.held[key] = true
		e.tasks.Go(func(ctx context.Context) { e.awaitRelease(ctx, key) })
	}
}

func (e *Engine) isHeld(ctx context.Context, keys []store.Key) bool {
	tx, err := e.store.Begin(ctx, nil)
	if err == nil {
		_, err = tx.Lock(ctx, keys)
		tx.Abort(ctx, err)
	}
	return errors.Is(err, store.ErrWriteConflict)
}

// awaitRelease tries a held document for as long as any call wants it.
func (e *Engine) awaitRelease(ctx context.Context, key store.Key) {
	needed := func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return slices.ContainsFunc(e.locks.waiting, func(c *call) bool { return c.wantsLocked(key) })
	}
	for backoff := (store.Backoff{}); needed() && e.isHeld(ctx, []store.Key{key}) && backoff.Wait(ctx, store.ContentionLimit); {
		e.store.Blocked(heldAfter + backoff.Waited())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.locks.held, key)
	e.startRounds()
}
