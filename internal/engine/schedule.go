package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

// This file decides which rounds are made, and when.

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
	for _, c := range l.waiting {
		if c.allowance > firstAllowance && l.slow < maxSlowRounds {
			e.startSlowRound(c)
		}
	}
	r := l.roundFor(func(*call) bool { return true })
	if l.running = len(r.keys) > 0; !l.running {
		return nil
	}
	return r
}

// startSlowRound gives a call that has overrun, and those that share a document with it,
// a round beside the common one. That would otherwise keep all other documents waiting for it.
func (e *Engine) startSlowRound(slow *call) {
	l := &e.locks
	if slices.ContainsFunc(slow.wanted, func(w wanted) bool { return l.held[w.key] }) {
		return
	}
	r := l.roundFor(func(c *call) bool {
		return slices.ContainsFunc(c.wanted, func(w wanted) bool { return w.contended && slow.wantsLocked(w.key) })
	})
	for key := range r.keys {
		l.held[key] = true
	}
	l.slow++
	e.tasks.Go(func(ctx context.Context) {
		conflicts := func() bool { return errors.Is(e.round(ctx, r), store.ErrWriteConflict) }
		var blockers []store.Key
		for backoff := (store.Backoff{Longest: knockInterval}); conflicts(); {
			if !backoff.Wait(ctx, heldAfter) {
				blockers = e.findHeld(ctx, r.sortedKeys(true))
				break
			}
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		for key := range r.keys {
			delete(l.held, key)
		}
		e.setAside(blockers)
		l.slow--
		e.startRounds()
	})
}

// roundFor returns a round with the documents of the chosen calls, apart from calls that want a held one.
func (l *locks) roundFor(chosen func(*call) bool) *lockRound {
	r := &lockRound{keeps: l.overtaken.lasting(), keys: map[store.Key]bool{}, idle: make(chan struct{})}
	r.wide = r.keeps || time.Since(l.widened) < lossMemory
	for _, c := range l.waiting {
		if len(r.keys) >= maxBatch || !chosen(c) || slices.ContainsFunc(c.wanted, func(w wanted) bool { return r.takes(w) && l.held[w.key] }) {
			continue
		}
		r.allowance = max(r.allowance, c.allowance)
		for _, w := range c.wanted {
			if r.takes(w) {
				r.keys[w.key] = r.keys[w.key] || !w.onlyRead && (w.contended || r.keeps)
			}
		}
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
			blockers := e.findHeld(ctx, r.sortedKeys(true))
			e.mu.Lock()
			e.setAside(blockers)
			e.mu.Unlock()
		}
		backoff = store.Backoff{Longest: knockInterval}
	}
}

// findHeld narrows keys down, by halving, to one document that cannot be locked.
func (e *Engine) findHeld(ctx context.Context, keys []store.Key) []store.Key {
	for len(keys) > 1 {
		if half := len(keys) / 2; e.isHeld(ctx, keys[:half]) {
			keys = keys[:half]
		} else {
			keys = keys[half:]
		}
	}
	return keys
}

// setAside waits for each held document in a goroutine of its own. It runs under the engine's lock.
func (e *Engine) setAside(keys []store.Key) {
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
