package engine

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// readFirstFrom is the number of documents in one collection from which one read of them
// all costs the server less than a comparison in each write. Never reading first loses a third at 64 callers.
const readFirstFrom = 8

// group is units that share a transaction, in the order in which they were queued.
type group struct {
	units []*unit
	// locked is the keys of the round that made its first attempt, if one did.
	locked map[store.Key]bool
	// verified has the documents that the transaction has read already.
	verified store.Documents

	// suspect means that an attempt has failed, so the next reads everything first to find the cause.
	suspect bool
	// conflicts counts write conflicts. probing means that the next attempt should find out which write meets one.
	conflicts int
	probing   bool
	// reversed means that its one unit has been tried with the updates in the other order.
	reversed bool

	contention, outage store.Backoff
}

// errEmpty ends a transaction whose units have all been dropped.
var errEmpty = errors.New("no unit is left")

// send tries a group once. An error means that nothing committed and some units are still pending.
func (e *Engine) send(ctx context.Context, g *group) error {
	began, ok := e.depart(g)
	if !ok {
		return nil
	}
	tx, err := e.store.Begin(ctx, mayStayUnwritten(g.units))
	if err == nil {
		err = e.transact(ctx, tx, g, began)
	}
	return e.land(g, began, err)
}

// depart marks the units that are still wanted as being sent, and reports whether there are any.
func (e *Engine) depart(g *group) (began uint64, ok bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, u := range slices.Backward(g.units) {
		if u.unwanted() {
			e.fail(context.Canceled, u)
		}
	}
	if g.dropEnded(); len(g.units) == 0 {
		return 0, false
	}
	for _, u := range g.units {
		u.sending = true
	}
	e.observer.Group(len(g.units), time.Since(g.units[0].since))
	return e.tick(), true
}

func (g *group) dropEnded() {
	g.units = slices.DeleteFunc(slices.Clone(g.units), func(u *unit) bool { return !u.pending() })
}

// land ends the units of a transaction that did or may have committed. Otherwise it returns the error.
func (e *Engine) land(g *group, began uint64, err error) error {
	for _, u := range g.units {
		if err == nil && u.committed != nil {
			u.committed()
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case err == nil:
		e.succeed(g.units, began)
	case errors.Is(err, store.ErrOutcomeUnknown), errors.Is(err, errEmpty):
		e.fail(err, g.units...)
	default:
		for _, u := range g.units {
			u.sending = false
		}
		return err
	}
	return nil
}

func (e *Engine) transact(ctx context.Context, tx store.Transaction, g *group, began uint64) error {
	if err := e.write(ctx, tx, g, began); err != nil {
		tx.Abort(ctx, err)
		return err
	}
	return tx.Commit(ctx)
}

// write checks and writes a group. Each document is compared with what its first
// unit read: by a read before the writes, by its own write, or by a read after them.
// A read can tell which unit is stale, while a write can only fail the whole group.
func (e *Engine) write(ctx context.Context, tx store.Transaction, g *group, began uint64) error {
	defer func() { g.verified = nil }() // it holds only within this transaction
	verified, err := readInto(ctx, tx, g.toReadFirst())
	if err != nil {
		return err
	}
	if verified == nil {
		verified = g.verified
	} else {
		maps.Copy(verified, g.verified)
	}
	if len(verified) > 0 {
		e.dropStale(g, verified, began)
	}
	if len(g.units) == 0 {
		return errEmpty
	}
	p, err := e.plan(ctx, g, verified)
	if err != nil {
		return err
	}
	if err := p.apply(ctx, tx, g.probing); err != nil {
		return err
	}
	return p.compareUnverified(ctx, tx)
}

// toReadFirst returns the keys to read before the writes.
func (g *group) toReadFirst() (chosen []store.Key) {
	keys := map[store.Namespace][]store.Key{}
	everything := g.suspect
	for _, u := range g.units {
		for _, a := range u.accesses {
			key := a.entry.key
			if _, read := g.verified[key]; read {
				continue
			}
			// An insert needs no read, since it fails if the document exists.
			if g.suspect || a.before.doc != nil || a.after == nil {
				keys[key.Namespace] = append(keys[key.Namespace], key)
			}
			everything = everything || a.tooLargeToCompare()
		}
		for _, write := range u.writes {
			if g.suspect && write.Verb == store.VerbInsert {
				keys[write.Namespace] = append(keys[write.Namespace], store.StoredKey(write.Namespace, write.Doc))
			}
		}
	}
	for _, keys := range keys {
		// Locks end with the next command. If that were a read, a rival could slip in before the write.
		if keys = distinct(keys); everything || g.locked == nil && len(keys) >= readFirstFrom {
			chosen = append(chosen, keys...)
		}
	}
	return chosen
}

func (a access) tooLargeToCompare() bool {
	return len(a.before.doc) > store.MaxCompared || a.before.doc != nil && a.after != nil && len(a.after.doc) > store.MaxCompared
}

// readInto returns an entry for every key, which is nil for a missing document.
func readInto(ctx context.Context, tx store.Transaction, keys []store.Key) (store.Documents, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	docs, err := tx.Read(ctx, keys)
	if err != nil {
		return nil, err
	}
	markMissing(docs, keys)
	return docs, nil
}

func markMissing(docs store.Documents, keys []store.Key) {
	for _, key := range keys {
		if _, found := docs[key]; !found {
			docs[key] = nil
		}
	}
}

// dropStale plays the units in order over the stored documents, and fails those that read something else.
func (e *Engine) dropStale(g *group, stored store.Documents, began uint64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	changed := make(map[*entry]bson.Raw, len(stored))
	for _, u := range g.units {
		if !u.pending() {
			continue
		}
		var err error
		for _, a := range u.accesses {
			doc, known := changed[a.entry]
			if !known {
				doc, known = stored[a.entry.key]
			}
			if known && !bytes.Equal(doc, a.before.doc) {
				if doc, read := stored[a.entry.key]; read {
					e.learn(a.entry, doc, began)
				}
				if _, locked := g.locked[a.entry.key]; locked && g.suspect && e.locks.contended(a.entry.key) {
					e.locks.overtaken, g.locked = e.locks.overtaken.again(), nil
				}
				e.locks.noteLoss(a.entry.key)
				err = errStale
			}
		}
		if g.suspect && slices.ContainsFunc(u.writes, func(write store.Write) bool {
			return write.Verb == store.VerbInsert && stored[store.StoredKey(write.Namespace, write.Doc)] != nil
		}) {
			err = store.ErrMismatch
		}
		if err != nil {
			e.fail(err, u)
			continue
		}
		for _, a := range u.accesses {
			if a.after != nil {
				changed[a.entry] = a.after.doc
			}
		}
	}
	g.dropEnded()
}

// mayStayUnwritten returns the keys for which the snapshot must be current: those that
// a unit only reads, and those that it took from memory, since changes may cancel out.
func mayStayUnwritten(units []*unit) (keys []store.Key) {
	for _, u := range units {
		for _, a := range u.accesses {
			if a.after == nil || a.unread {
				keys = append(keys, a.entry.key)
			}
		}
	}
	return distinct(keys)
}
