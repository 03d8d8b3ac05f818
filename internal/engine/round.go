package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

// errRecorded means that a round saw the call's record.
var errRecorded = fmt.Errorf("%w: the inbox has the call", store.ErrMismatch)

// lockRound is one lock on contended documents, and the calls that run under it.
type lockRound struct {
	// keys has its documents. It locks those that are true here, and only reads the others.
	keys map[store.Key]bool
	// wide means that it takes all documents of its calls, and not only the contended ones.
	wide bool
	// keeps means that it should commit the transaction that has the locks. That leaves
	// rivals no moment to slip in, but the locks then show in change streams.
	keeps bool
	// began is a time before its snapshot.
	began uint64
	// allowance is the greatest among the calls that it was made for. It takes no slower call.
	allowance int

	entries []*entry
	calls   []*call
	// running counts the calls that have neither queued their work nor left. idle is closed when there are none.
	running int
	idle    chan struct{}
}

// leaveLock says that the call has queued its work, or will not do so soon. It runs under the engine's lock.
func (c *call) leaveLock() {
	if r := c.round; r != nil {
		if c.round, r.running = nil, r.running-1; r.running == 0 {
			close(r.idle)
		}
	}
}

func (r *lockRound) takes(w wanted) bool { return w.contended || r.wide }

// sortedKeys returns the keys to lock, or those only to read.
func (r *lockRound) sortedKeys(locked bool) (keys []store.Key) {
	for key, locks := range r.keys {
		if locks == locked {
			keys = append(keys, key)
		}
	}
	return distinct(keys)
}

// round locks documents, lets their calls run, and commits what those queue. It returns only an error of the lock.
func (e *Engine) round(ctx context.Context, r *lockRound) error {
	e.mu.Lock()
	r.began = e.tick()
	e.mu.Unlock()
	tx, stored, err := e.lock(ctx, r)
	if err != nil {
		if !errors.Is(err, store.ErrWriteConflict) {
			e.dismiss(r)
		}
		return err
	}
	locked := time.Now()
	e.awaitCalls(ctx, r, e.open(r, stored))
	g := e.closeRound(r)
	began, ok := e.depart(g)
	if !ok {
		tx.Abort(ctx, nil)
		return nil
	}
	trueAfter := began
	if e.canKeep(ctx, r, g, stored, began) {
		g.verified, trueAfter = stored, r.began
	} else {
		tx.Unlock()
	}
	if err := e.land(g, trueAfter, e.transact(ctx, tx, g, began)); err != nil {
		e.mu.Lock()
		e.locks.widened = time.Now()
		e.mu.Unlock()
		e.retry(g, err)
	}
	// The rivals have more calls waiting by now than this process has, so they go first.
	// Without this pause, rounds are smaller and a quarter is lost on a hot document.
	time.Sleep(min(2*time.Since(locked), heldAfter))
	return nil
}

// canKeep reports whether the group may commit in the transaction that has the
// locks. It must write every locked document, since one that is only read must not be touched.
// It must also write all that a call younger than the snapshot has read, since only a write shows that the snapshot is not behind.
func (e *Engine) canKeep(ctx context.Context, r *lockRound, g *group, stored store.Documents, began uint64) bool {
	locked := slices.DeleteFunc(r.sortedKeys(true), func(key store.Key) bool { return stored[key] == nil })
	if len(locked) > 0 && !r.keeps {
		return false
	}
	e.dropStale(g, stored, began)
	mustWrite := locked
	for _, u := range g.units {
		for _, a := range u.accesses {
			if u.began > r.began {
				mustWrite = append(mustWrite, a.entry.key)
			}
		}
	}
	p, err := e.plan(ctx, g, stored)
	return err == nil && p.writesAll(mustWrite)
}

// lock also reads the records of the waiting calls. A duplicate that another
// process has committed meanwhile would otherwise fail the whole round.
func (e *Engine) lock(ctx context.Context, r *lockRound) (tx store.Transaction, stored store.Documents, err error) {
	locked, read := r.sortedKeys(true), r.sortedKeys(false)
	if tx, err = e.store.Begin(ctx, read); err != nil {
		return nil, nil, err
	}
	var others store.Documents
	if stored, err = tx.Lock(ctx, locked); err == nil {
		others, err = readInto(ctx, tx, distinct(append(read, e.recordsOfWaiting(r)...)))
	}
	if err != nil {
		tx.Abort(ctx, err)
		return nil, nil, err
	}
	maps.Copy(stored, others)
	markMissing(stored, locked)
	return tx, stored, nil
}

// covers reports whether the round serves a call. One that began after the snapshot cannot use what is only read there.
func (r *lockRound) covers(c *call) bool {
	return c.allowance <= r.allowance && !slices.ContainsFunc(c.wanted, func(w wanted) bool {
		locks, has := r.keys[w.key]
		return r.takes(w) && (!has || !locks && c.began > r.began)
	})
}

func (e *Engine) recordsOfWaiting(r *lockRound) (records []store.Key) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.locks.waiting {
		if r.covers(c) && c.Record != (store.Key{}) && len(records) < maxBatch {
			records = append(records, c.Record)
		}
	}
	return records
}

// wakeCovered takes the calls that a round serves off the list. It runs under the engine's lock.
func (e *Engine) wakeCovered(r *lockRound) {
	e.locks.waiting = slices.DeleteFunc(e.locks.waiting, func(c *call) bool {
		if len(r.calls) == maxBatch || !r.covers(c) {
			return false
		}
		r.calls = append(r.calls, c)
		c.wakeup <- struct{}{}
		return true
	})
}

// dismiss lets the calls go on without a lock. If the trouble lasts, their own commits will meet it.
func (e *Engine) dismiss(r *lockRound) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.wakeCovered(r)
}

// open gives the calls the locked states, and returns how long to wait for them.
func (e *Engine) open(r *lockRound, stored store.Documents) time.Duration {
	e.mu.Lock()
	defer e.mu.Unlock()
	for key := range r.keys {
		n := e.retain(key)
		if n.stored != nil && n.pending == nil && !bytes.Equal(n.stored.doc, stored[key]) {
			if !e.locks.contended(key) {
				e.locks.widened = time.Now()
			}
			e.locks.noteLoss(key) // rivals are still at work
		}
		e.learn(n, stored[key], e.tick())
		n.locked, r.entries = true, append(r.entries, n)
	}
	e.wakeCovered(r)
	allowance := 0
	for _, c := range r.calls {
		record, read := stored[c.Record]
		c.round, c.recorded, c.unrecorded, allowance = r, record != nil, read && record == nil, max(allowance, c.allowance)
	}
	r.running = len(r.calls)
	return time.Duration(allowance) * turnTick
}

// awaitCalls waits until the calls have queued their units, and those can be sent.
func (e *Engine) awaitCalls(ctx context.Context, r *lockRound, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	if await(ctx, r.idle) != nil {
		return
	}
	for leader := e.leaderInFlight(); leader != nil && await(ctx, leader.done) == nil; {
		leader = e.leaderInFlight()
	}
}

// leaderInFlight returns a unit of another group that a unit with a locked document must wait for, or nil.
func (e *Engine) leaderInFlight() *unit {
	e.mu.Lock()
	defer e.mu.Unlock()
	awaited := map[*unit]*unit{}
	for _, u := range e.queue.units {
		for _, leader := range u.leaders {
			if leader.pending() && leader.group != 0 {
				awaited[u] = leader
			} else if awaited[leader] != nil {
				awaited[u] = awaited[leader]
			}
		}
		if awaited[u] != nil && u.usesLocked() {
			return awaited[u]
		}
	}
	return nil
}

// closeRound returns the group to send. Calls that are still running go on without the lock.
func (e *Engine) closeRound(r *lockRound) *group {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range r.calls {
		if c.round == r {
			c.overran()
			c.outlastedLock = c.reachedOut.Load()
			c.leaveLock()
		}
	}
	for _, n := range r.entries {
		n.locked = false
		e.release(n)
	}
	defer e.queue.lanes.wake()
	return &group{units: e.queue.take(), locked: r.keys}
}
