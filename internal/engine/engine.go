// Package engine decides how calls read, take turns and commit. It does no I/O
// of its own: everything goes through a [store.Store].
//
// A call's body runs outside any transaction, on the caller's goroutine. What it
// read and wants to write becomes a unit, which is plain data. Units that are
// ready together share one transaction. There is no timer: an idle engine sends
// a unit at once, and the units that arrive meanwhile form the next group.
//
// Correctness rests on one rule. A unit commits only if every document that it
// read is, inside the transaction and at the unit's place in its group, equal to
// what it read. Versions play no part, because other programs do not raise them.
// Snapshot isolation then leaves only write skew, which markers prevent (plan.go).
//
// Everything else only spares conflicts, and may be wrong at the cost of a rerun:
// the states that are kept in memory, the turns, and the locks.
//
// Further invariants:
//   - A unit commits whole or not at all, and is reported only once it is durable.
//   - A unit that starts from another's uncommitted state is sent with it or after it.
//   - A unit is blamed for an error only when the error is shown to be its own.
//   - An outcome that writes nothing is reported only once the states behind it
//     are known to have been true together, and the inbox to have no record.
//
// A call passes through execute.go (the loop of attempts), attempt.go (reads),
// submit.go (making a unit), queue.go (grouping), group.go (one transaction) and
// plan.go (its writes). failure.go takes the groups that fail, lock.go the
// documents that other processes fight over, confirm.go the outcomes that write
// nothing, and own.go the calls that need a transaction of their own.
package engine

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

// Errors that reach users are documented where the public packages export them.
var (
	ErrConflict     = errors.New("lost a race with another write and nothing was written; retry under the same identity")
	ErrChangedTwice = errors.New("a document was changed both through the driver and as a tracked document")
)

// ErrRerun is what a body gets once its attempt cannot commit. Whatever it returns, it is run again.
var ErrRerun = errors.New("a document has changed since this run read it; return this error, and the call runs again")

// Observer is told what the engine does, for metrics and logs.
type Observer interface {
	// Group reports a transaction about to be sent, and how long its oldest call was queued.
	Group(calls int, waited time.Duration)
	// Retry reports that a "handler", a "group" or a "transaction" is tried again.
	Retry(what string)
}

// Engine serves the calls of one box or component.
type Engine struct {
	store    store.Store
	observer Observer
	tasks    *store.Tasks

	reads, snapshots *reader
	duplicates       atomic.Int32

	// mu guards the fields below, and the entries, states and units that they lead to.
	mu sync.Mutex
	// clock orders reads against what the engine learns while they are under way.
	clock   uint64
	entries map[store.Key]*entry
	memory  memory
	queue   queue
	locks   locks
}

// New returns an idle engine. Its goroutines run under tasks, and only while there is work.
func New(s store.Store, tasks *store.Tasks, observer Observer) *Engine {
	e := &Engine{store: s, observer: observer, tasks: tasks, entries: map[store.Key]*entry{}}
	e.reads, e.snapshots = newReader(tasks, s.Read), newReader(tasks, e.readSnapshot)
	e.memory.sizes = map[store.Namespace]int{}
	e.locks.losses, e.locks.held = map[store.Key]loss{}, map[store.Key]bool{}
	e.queue.retrying = make(chan struct{}, maxRetrying)
	e.queue.lanes = lanes[*group]{mu: &e.mu, tasks: tasks, waiting: e.queue.length, take: e.nextGroup, send: e.sendFirst}
	return e
}

// tick advances the clock, under the engine's lock.
func (e *Engine) tick() uint64 {
	e.clock++
	return e.clock
}

// await returns when done is closed, or with the error of ctx.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
