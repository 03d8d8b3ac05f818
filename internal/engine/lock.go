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
	// lossMemory is how long a loss counts. One is chance, and a second within this time makes a document contended.
	lossMemory = time.Second
	maxLosses  = 4096
	// heldAfter is far longer than a healthy rival keeps a document.
	heldAfter = 200 * time.Millisecond
)

// locks is guarded by the engine's lock.
type locks struct {
	losses map[store.Key]loss
	// waiting has the calls that want a lock, oldest first.
	waiting []*call
	// held has the documents that some long transaction holds. Rounds leave out their calls, so that the rest go on.
	held map[store.Key]bool
	// running means that a goroutine is making rounds.
	running bool
}

type loss struct {
	at       time.Time
	repeated bool
}

// noteLoss is told that another process wrote a document first.
func (l *locks) noteLoss(key store.Key) {
	if len(l.losses) >= maxLosses {
		clear(l.losses)
	}
	now := time.Now()
	l.losses[key] = loss{at: now, repeated: now.Sub(l.losses[key].at) < lossMemory}
}

// noteHeld makes a document contended at once.
func (l *locks) noteHeld(key store.Key) {
	l.noteLoss(key)
	l.noteLoss(key)
}

func (l *locks) contended(key store.Key) bool {
	last := l.losses[key]
	return last.repeated && time.Since(last.at) < lossMemory || l.held[key]
}

// awaitLock waits until the contended documents among uses are locked. If the
// lock cannot be had, the call goes on without it. It is entered and left with the engine's lock held.
func (c *call) awaitLock(ctx context.Context, uses []*use) error {
	e, l := c.engine, &c.engine.locks
	if c.round != nil {
		return nil
	}
	c.lockKeys = nil
	for _, u := range uses {
		if l.contended(u.entry.key) {
			c.lockKeys = append(c.lockKeys, u.entry.key)
		}
	}
	if c.lockKeys == nil {
		return nil
	}
	c.yieldTurns()
	l.waiting = append(l.waiting, c)
	e.startRounds()
	limited, cancel := context.WithTimeout(ctx, store.ContentionLimit-c.contention.Waited())
	defer cancel()
	if c.sleep(limited, &l.waiting) != nil {
		return cmp.Or(ctx.Err(), ErrConflict)
	}
	if c.recorded {
		c.recorded = false
		return errRecorded
	}
	return nil
}

func (e *Engine) startRounds() {
	if !e.locks.running {
		e.locks.running = true
		e.tasks.Go(e.makeRounds)
	}
}

// nextKeys returns the documents that the next round should lock. If there are none, the rounds end.
func (e *Engine) nextKeys() (keys []store.Key) {
	e.mu.Lock()
	defer e.mu.Unlock()
	l := &e.locks
	for _, c := range l.waiting {
		if len(keys) < maxBatch && !slices.ContainsFunc(c.lockKeys, func(key store.Key) bool { return l.held[key] }) {
			keys = append(keys, c.lockKeys...)
		}
	}
	l.running = len(keys) > 0
	return distinct(keys)
}

func (e *Engine) makeRounds(ctx context.Context) {
	var backoff store.Backoff
	for keys := e.nextKeys(); len(keys) > 0; keys = e.nextKeys() {
		if err := e.round(ctx, keys); !errors.Is(err, store.ErrWriteConflict) {
			backoff = store.Backoff{}
		} else if backoff.Waited() > heldAfter {
			e.setAsideHeld(ctx, keys)
			backoff = store.Backoff{}
		} else {
			backoff.Wait(ctx, store.ContentionLimit)
		}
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
	e.locks.held[keys[0]] = true
	e.tasks.Go(func(ctx context.Context) { e.awaitRelease(ctx, keys[0]) })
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
	wanted := func() bool {
		e.mu.Lock()
		defer e.mu.Unlock()
		return slices.ContainsFunc(e.locks.waiting, func(c *call) bool { return slices.Contains(c.lockKeys, key) })
	}
	for backoff := (store.Backoff{}); wanted() && e.isHeld(ctx, []store.Key{key}) && backoff.Wait(ctx, store.ContentionLimit); {
		e.store.Blocked(heldAfter + backoff.Waited())
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.locks.held, key)
	e.startRounds()
}
