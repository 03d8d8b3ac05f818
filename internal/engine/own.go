package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// A body that uses the driver itself cannot share a transaction. It gets one of
// its own when it first asks, and its other work goes into that one too.

// maxVanished is how many runs in a row may find their transaction gone. Once
// can be a failover, but a body that swallows a write's error does it every time.
const maxVanished = 2

// Claim writes in a transaction of the attempt's own before the body has asked
// for one. If the body never does, those writes are rolled back.
func (a *Attempt) Claim(ctx context.Context, writes ...store.Write) (tx store.Transaction, err error) {
	err = a.do(func() error {
		return a.unlocked(func() error {
			if err := a.begin(ctx, nil); err != nil {
				return err
			}
			tx = a.tx
			return tx.Write(ctx, writes)
		})
	})
	return tx, err
}

// Lend returns the attempt's own transaction, with the changes so far written to
// it, so that the body's commands see them. It is nil only if none could be opened.
func (a *Attempt) Lend(ctx context.Context, changes []Change) store.Transaction {
	_ = a.do(func() error { // the error stays with the attempt
		a.lent = true
		return a.unlocked(func() error {
			if err := a.begin(ctx, keysOf(a.read)); err != nil {
				return err
			}
			if !a.direct {
				// From here on, a document can differ from what was read only by the body's own commands.
				if a.direct = true; len(a.read) > 0 {
					if err := a.compareOwn(ctx, a.read, ErrRerun); err != nil {
						return err
					}
				}
				if err := a.compareSearches(ctx); err != nil {
					return err
				}
			}
			return a.writeOwn(ctx, &Work{Changes: changes}, false)
		})
	})
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.tx
}

// Direct reports whether reads go through the attempt's own transaction. Each then
// returns the document as it is now, with what the body's own commands did to it.
func (a *Attempt) Direct() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.direct
}

func (a *Attempt) begin(ctx context.Context, current []store.Key) (err error) {
	if a.tx == nil {
		a.tx, err = a.engine.store.Begin(ctx, current)
	}
	return err
}

func (a *Attempt) abort(ctx context.Context, cause error) {
	if a.close(); a.tx != nil {
		a.tx.Abort(ctx, cause)
		a.tx = nil
	}
}

// prepareOwn begins a rerun that will need its own transaction. That would
// conflict with this process's groups, so it takes the turns and lets those drain.
func (a *Attempt) prepareOwn(ctx context.Context, earlier []*use) error {
	a.own = false
	a.unpin()
	if err := a.fetch(ctx, nil, true); err != nil || a.outcome.Duplicate != nil {
		return cmp.Or(err, ErrRerun)
	}
	if len(earlier) == 0 {
		return nil
	}
	if err := a.acquire(ctx, earlier, false); err != nil {
		return err
	}
	for _, u := range earlier {
		if pending := u.entry.pending; pending != nil {
			if err := a.awaitUnit(ctx, pending.writer); err != nil {
				return err
			}
		}
	}
	a.direct = true
	for _, u := range earlier {
		u.caughtUp = true // by Begin
	}
	return a.unlocked(func() error { return a.begin(ctx, keysOf(earlier)) })
}

// readAs reads documents in the attempt's transaction if it is direct, and otherwise outside any.
func (a *Attempt) readAs(ctx context.Context, keys ...store.Key) ([]bson.Raw, error) {
	if !a.direct {
		return a.engine.reads.read(ctx, keys)
	}
	docs, err := readInto(ctx, a.tx, distinct(slices.Clone(keys)))
	return inOrder(docs, keys), err
}

func (a *Attempt) getDirect(ctx context.Context, uses []*use) (docs []bson.Raw, err error) {
	if err := a.reserve(ctx, uses); err != nil {
		return nil, err
	}
	err = a.unlocked(func() error {
		docs, err = a.readAs(ctx, keysOf(uses)...)
		return err
	})
	if err != nil {
		return nil, err
	}
	for i, u := range uses {
		read := &state{doc: docs[i]}
		if u.state == nil {
			u.late, u.lateDoc = true, read.doc
		}
		a.adopt(u, read)
		u.state = read
		a.engine.memory.noteSize(u.entry.key.Namespace, len(read.doc))
	}
	return docs, nil
}

// compareOwn returns differs if the transaction shows another state of a document than the attempt has.
func (a *Attempt) compareOwn(ctx context.Context, uses []*use, differs error) error {
	docs, err := a.readAs(ctx, keysOf(uses)...)
	for i, u := range uses {
		if err == nil && !bytes.Equal(docs[i], u.state.doc) {
			_, collection := u.entry.key.Namespace.Split()
			return fmt.Errorf("%w (in %s)", differs, collection)
		}
	}
	return err
}

// writeOwn writes work to the attempt's transaction. Only the last work needs markers.
func (a *Attempt) writeOwn(ctx context.Context, work *Work, last bool) error {
	d, err := a.draft(work)
	if err != nil || len(d.changes) == 0 && !last {
		return err
	}
	var changed []*use
	for u := range d.changes {
		changed = append(changed, u)
	}
	if a.lent {
		if err := a.compareOwn(ctx, changed, ErrChangedTwice); err != nil {
			return err
		}
	}
	verified := store.Documents{}
	for _, u := range a.read {
		verified[u.entry.key] = u.state.doc
	}
	p, err := a.engine.plan(ctx, &group{units: []*unit{{accesses: accessesOf(a.read, d), writes: work.Writes}}}, verified)
	if err != nil {
		return err
	}
	for u, doc := range d.changes {
		u.state = &state{doc: doc}
	}
	if last {
		return p.apply(ctx, a.tx, false)
	}
	return applyAll(ctx, a.tx, p.statements)
}

// finishOwn ends an attempt that had a transaction of its own.
func (a *Attempt) finishOwn(ctx context.Context, work *Work, result error) (rerun bool, err error) {
	tx := a.tx
	if a.own = a.lent; tx == nil {
		return a.afterFailure(ctx, a.failure)
	}
	// A read that finds the transaction gone only follows from the command that ended it, whose error the body has.
	if err = tx.Classify(result); a.failure != nil && (err == nil || !errors.Is(a.failure, store.ErrTransactionGone)) {
		err = a.failure
	}
	if a.failure == nil && a.engine.store.Lags() && (err == nil || a.Refused != nil && a.Refused(result)) {
		a.failure = a.compareLateReads(ctx)
		err = cmp.Or(a.failure, err)
	}
	if err != nil || work == nil {
		a.abort(ctx, errors.Join(result, a.failure))
	} else if err = a.commitOwn(ctx, work); err == nil {
		return false, nil
	}
	if a.vanished++; !errors.Is(err, store.ErrTransactionGone) || errors.Is(err, store.ErrWriteConflict) {
		a.vanished = 0
	}
	switch {
	case errors.Is(err, store.ErrOutcomeUnknown), errors.Is(err, store.ErrUnavailable):
		return false, err
	case ctx.Err() != nil && !errors.Is(err, ctx.Err()):
		return false, errors.Join(ctx.Err(), result)
	case ctx.Err() != nil:
		return false, err
	case a.vanished == maxVanished:
		err = fmt.Errorf("%w: nothing was written; any failed write aborts it, so the callback must return that write's error", store.ErrAborted)
	case errors.Is(err, store.ErrWriteConflict):
		a.own = true // so that the rerun looks in the inbox first
		a.engine.observer.Retry("transaction")
		a.engine.store.Blocked(a.contention.Waited())
		return a.pause(ctx, &a.contention, store.ContentionLimit, store.Because(ErrConflict, err))
	case errors.Is(err, store.ErrTemporary), errors.Is(err, store.ErrMismatch), errors.Is(a.failure, ErrRerun):
		a.engine.observer.Retry("transaction")
		return a.afterFailure(ctx, err)
	}
	if err := a.unlessRecorded(ctx, nil); err != nil || a.outcome.Duplicate != nil {
		return false, err
	}
	// A transaction sees writes that no majority has yet. That look in the inbox
	// waited for them, unless another primary answered it.
	same, lookErr := tx.SamePrimary(ctx)
	return lookErr == nil && !same, cmp.Or(lookErr, err)
}

// compareLateReads returns [ErrRerun] if the snapshot may have been behind for a document that the
// body asked for after it was taken. The read that shows this also brings the next snapshot up to date.
func (a *Attempt) compareLateReads(ctx context.Context) error {
	late := slices.DeleteFunc(slices.Clone(a.read), func(u *use) bool { return !u.late || u.caughtUp })
	docs, err := a.engine.reads.read(ctx, keysOf(late))
	if err != nil {
		return err
	}
	for i, u := range late {
		// The body may insert a document through the driver, under a new key in each run, and then get it.
		ownInsert := docs[i] == nil && a.runs > 1
		if u.caughtUp = true; !ownInsert && !bytes.Equal(docs[i], u.lateDoc) {
			err = ErrRerun
		}
	}
	return err
}

func (a *Attempt) commitOwn(ctx context.Context, work *Work) error {
	if err := cmp.Or(a.writeOwn(ctx, work, true), ctx.Err()); err != nil {
		a.abort(ctx, err)
		return err
	}
	tx := a.tx
	a.tx = nil
	if err := tx.Commit(ctx); err != nil {
		return err
	}
	if a.outcome.Committed = true; work.Committed != nil {
		work.Committed()
	}
	return nil
}
