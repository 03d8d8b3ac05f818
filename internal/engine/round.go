package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

// errRecorded means that a round saw the call's record.
var errRecorded = fmt.Errorf("%w: the inbox has the call", store.ErrMismatch)

// lockRound is one lock on contended documents, and the calls that run under it.
type lockRound struct {
	keys    map[store.Key]bool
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

// round locks documents, lets their calls run, and commits what those queue. It returns only an error of the lock.
func (e *Engine) round(ctx context.Context, keys []store.Key) error {
	r := &lockRound{keys: make(map[store.Key]bool, len(keys)), idle: make(chan struct{})}
	for _, key := range keys {
		r.keys[key] = true
	}
	tx, stored, err := e.lock(ctx, r, keys)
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
	tx.Unlock()
	if err := e.land(g, began, e.transact(ctx, tx, g, began)); err != nil {
		e.retry(g, err)
	}
	_ = locked
	return nil
}

// lock also reads the records of the waiting calls. A duplicate that another
// process has committed meanwhile would otherwise fail the whole round.
func (e *Engine) lock(ctx context.Context, r *lockRound, keys []store.Key) (store.Transaction, store.Documents, error) {
	tx, err := e.store.Begin(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	stored, err := tx.Lock(ctx, keys)
	if err == nil {
		var records store.Documents
		records, err = readInto(ctx, tx, e.recordsOfWaiting(r))
		for key, record := range records {
			stored[key] = record
		}
	}
	if err != nil {
		tx.Abort(ctx, err)
	}
	return tx, stored, err
}

func (r *lockRound) covers(c *call) bool {
	return !slices.ContainsFunc(c.lockKeys, func(key store.Key) bool { return !r.keys[key] })
}

func (e *Engine) recordsOfWaiting(r *lockRound) (records []store.Key) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, c := range e.locks.waiting {
		if r.covers(c) && c.Record != (store.Key{}) && len(records) < maxBatch {
			records = append(records, c.Record)
		}
	}
	return distinct(records)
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
			e.locks.noteLoss(key) // rivals are still at work
		}
		e.learn(n, stored[key], e.tick())
		n.locked, r.entries = true, append(r.entries, n)
	}
	e.wakeCovered(r)
	allowance := 0
	for _, c := range r.calls {
		c.round, c.recorded, allowance = r, stored[c.Record] != nil, max(allowance, c.allowance)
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
