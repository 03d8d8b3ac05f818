package engine

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// Request is what the engine must know of a call before its body runs.
type Request struct {
	// Record, unless it is zero, is the call's key in the inbox. If a document is
	// there, the call is a duplicate. The body must write that document itself.
	Record store.Key
	// Keys are the documents that the body will [Attempt.Take]. They are read together with the record.
	Keys []store.Key
	// FromSnapshot suits a body that seldom writes. Its keys are read linearizably, so its answer needs no second read.
	FromSnapshot bool
	// NoRerun makes a lost race end the call with [ErrConflict].
	NoRerun bool
	// Conditional means that the body's writes have conditions which a rerun would
	// not repair. If one fails, the call ends with [store.ErrMismatch].
	Conditional bool
	// Nested means that a running call of this engine waits for this one.
	Nested bool
	// Refused, if set, reports whether an error is an answer about the documents, and not a fault.
	Refused func(error) bool
}

// Work is what a body wants committed.
type Work struct {
	// Changes has the new states of documents that the attempt read. A nil state deletes one.
	Changes []Change
	// Writes are made after the changes, in order within each collection.
	Writes []store.Write
	// Committed, if set, is called once the work is durable, even if the caller has left. It must not block.
	Committed func()
}

// Change is a document's new state.
type Change struct {
	Key store.Key
	Doc bson.Raw
}

// Body is one run of a call. It returns nil work to commit nothing.
type Body func(context.Context, *Attempt) (*Work, error)

// Outcome is how a call ended, apart from its error.
type Outcome struct {
	// Committed means that the work of the body's last run is durable.
	Committed bool
	// Duplicate is the durable record of an earlier arrival. The body's results then count for nothing.
	Duplicate bson.Raw
}

// call is one Execute.
type call struct {
	Request
	engine  *Engine
	outcome Outcome
	began   uint64
	runs    int

	contention, outage store.Backoff
	// gaveWay means that the engine made the call let others go first, so losing to them is not its own lost race.
	gaveWay bool
	// own means that the next attempt begins with a transaction of its own. vanished counts those in a row that were gone.
	own      bool
	vanished int
	// queries and peeks keep results for later attempts, which then run from memory.
	queries map[queryKey]*listing
	peeks   map[store.Key]bson.Raw
	// searches are the latest attempt's queries that a further document could change.
	searches []search
	selfWrites

	// The rest is guarded by the engine's lock.

	// uses has every document that any attempt asked for, and read those of the latest attempt, in order.
	uses map[store.Key]*use
	read []*use
	// wakeup ends a wait for a turn, a lock or memory. A call waits for one thing at a time.
	wakeup chan struct{}

	turns     []*entry
	allowance int

	wanted []wanted
	round  *lockRound
	// recorded means that the latest round saw the call's record, which may not be durable yet, and unrecorded that it saw none.
	recorded, unrecorded bool

	bytes, reserved, wants, rank int
	throttled                    bool
}

// use is one call's use of one document.
type use struct {
	entry *entry
	// state is what the latest attempt was given, or nil.
	state *state
	// pinned, if set, comes from a snapshot and is what the next attempt gets.
	pinned *state
	// fetched means that the call need not read the document before using what the engine knows.
	fetched bool
	// onlyRead means that the latest run to finish left the document unchanged.
	onlyRead bool
	// generated means that the call made the key up, so nobody else can have written the document.
	generated bool
	// late means that the latest attempt first read the document after its own transaction had begun, as lateDoc.
	// caughtUp means that a read outside any has since made sure that later snapshots are current for it.
	late, caughtUp bool
	lateDoc        bson.Raw
	size           int
}

// Execute runs a body until its outcome may be reported. The error is the last
// run's, or the engine's own.
func (e *Engine) Execute(ctx context.Context, request Request, body Body) (Outcome, error) {
	if record, err := e.lookUpInStorm(ctx, request); record != nil || err != nil {
		return Outcome{Duplicate: record}, err
	}
	c := &call{Request: request, engine: e, allowance: firstAllowance, uses: map[store.Key]*use{}, wakeup: make(chan struct{}, 1)}
	defer c.end()
	err := c.lookUp(ctx)
	if e.noteDuplicate(c.outcome.Duplicate != nil); err != nil || c.outcome.Duplicate != nil {
		return c.outcome, err
	}
	for {
		rerun, err := c.attempt(ctx, body)
		switch {
		case c.outcome.Duplicate != nil:
			return c.outcome, nil
		case !rerun:
			return c.outcome, err
		case c.defeatsItself():
			err = c.unlessRecorded(ctx, errSelfWrite)
			return c.outcome, err
		case c.contention.Waited() > store.ContentionLimit:
			err = c.unlessRecorded(ctx, ErrConflict)
			return c.outcome, err
		}
		e.observer.Retry("handler")
	}
}

// Commit makes conditional writes that belong to no body.
func (e *Engine) Commit(ctx context.Context, writes ...store.Write) error {
	_, err := e.Execute(ctx, Request{Conditional: true}, func(context.Context, *Attempt) (*Work, error) { return &Work{Writes: writes}, nil })
	return err
}

// stormFrom is the run of duplicates after which the inbox is read first, alone.
// Nearly every call is then a redelivery, and has no use for its documents.
// Without this, such a storm is answered 40% slower.
const stormFrom = 128

func (e *Engine) lookUpInStorm(ctx context.Context, request Request) (bson.Raw, error) {
	if request.Record == (store.Key{}) || e.duplicates.Load() < stormFrom {
		return nil, nil
	}
	docs, err := e.Read(ctx, request.Record)
	if err != nil {
		return nil, err
	}
	return docs[0], nil
}

// noteDuplicate counts up with each duplicate, and falls quickly with each call that is none.
func (e *Engine) noteDuplicate(duplicate bool) {
	if count := e.duplicates.Load(); duplicate && count < stormFrom {
		e.duplicates.Add(1)
	} else if !duplicate && count > 0 {
		e.duplicates.Store(count / 2)
	}
}

// lookUp reads the record and the request's keys in one command.
func (c *call) lookUp(ctx context.Context) error {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	c.began = e.tick()
	uses := c.useAll(c.Keys)
	if c.FromSnapshot {
		if err := c.reserve(ctx, uses); err != nil {
			return err
		}
		return c.pin(ctx, uses)
	}
	if c.lookUpUnderLock(ctx, uses) {
		return c.fetch(ctx, uses, false)
	}
	return c.fetch(ctx, uses, true)
}

// attempt runs the body once and acts on what it returns.
func (c *call) attempt(ctx context.Context, body Body) (rerun bool, err error) {
	a := &Attempt{call: c}
	defer a.abort(ctx, nil) // also if the body's goroutine exits
	var work *Work
	if a.fail(a.prepare(ctx)) == nil {
		start := time.Now()
		work, err = body(ctx, a)
		c.noteRun(time.Since(start))
	}
	a.close()
	if a.lent || a.direct || a.tx != nil && a.failure != nil {
		return a.finishOwn(ctx, work, err)
	}
	a.abort(ctx, err)
	switch {
	case a.failure != nil:
		return c.afterFailure(ctx, a.failure)
	case err != nil || work == nil:
		return a.confirm(ctx, err)
	}
	return c.afterFailure(ctx, c.submit(ctx, work))
}

// afterFailure decides what follows an error of the engine's own, or none.
func (c *call) afterFailure(ctx context.Context, err error) (rerun bool, _ error) {
	switch {
	case err == nil, errors.Is(err, store.ErrOutcomeUnknown), errors.Is(err, store.ErrUnavailable):
		return false, err
	case ctx.Err() != nil:
		return false, ctx.Err()
	case errors.Is(err, ErrRerun):
		return true, nil
	case errors.Is(err, store.ErrTemporary):
		return c.pause(ctx, &c.outage, store.OutageLimit, store.Because(store.ErrUnavailable, err))
	case !errors.Is(err, store.ErrMismatch) || c.Conditional:
		return false, c.unlessRecorded(ctx, err)
	}
	// A record was in the way. If it is not there now, it was rolled back or has expired.
	if err := c.unlessRecorded(ctx, nil); err != nil || c.outcome.Duplicate != nil {
		return false, err
	}
	return c.pause(ctx, &c.contention, store.ContentionLimit, ErrConflict)
}

// pause waits before a rerun, or ends the call with exhausted once limit has passed.
func (c *call) pause(ctx context.Context, backoff *store.Backoff, limit time.Duration, exhausted error) (rerun bool, err error) {
	c.yieldNow()
	if backoff.Wait(ctx, limit) {
		return true, nil
	}
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	return false, exhausted
}

func (c *call) yieldNow() {
	c.engine.mu.Lock()
	defer c.engine.mu.Unlock()
	c.yield()
}

// unlocked runs I/O or a wait in the middle of a function that holds the engine's lock.
func (c *call) unlocked(work func() error) error {
	c.engine.mu.Unlock()
	defer c.engine.mu.Lock()
	return work()
}

func (c *call) end() {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	c.yield()
	for _, u := range c.uses {
		e.release(u.entry)
	}
	c.wants = 0
	e.grant(c)
}
