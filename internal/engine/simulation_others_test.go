package engine

import (
	"context"
	"errors"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/testkit/memstore"
)

// What other programs and the database itself do while the calls run.

// outside is another program's connection. It is slow, but meets no faults.
func (w *world) outside() memstore.Store {
	return memstore.Store{Database: w.db, At: func(memstore.Point) error { w.pause(w.latency / 4); return nil }}
}

// fill leaves every third document missing.
func (w *world) fill() {
	for doc := range w.documents {
		if doc%3 != 2 {
			w.writeOutside(doc, 10+doc)
		}
	}
}

// writeOutside sets a document as a plain write does: it waits out conflicts, and knows nothing of the engine.
func (w *world) writeOutside(doc, value int) {
	ctx, key, began := context.Background(), keyOf(doc), w.clock.Add(1)
	for backoff := (store.Backoff{}); ; backoff.Wait(ctx, time.Hour) {
		tx, _ := w.outside().Begin(ctx, nil)
		stored, err := tx.Read(ctx, []store.Key{key})
		if err == nil && decode(stored[key]) == value {
			tx.Abort(ctx, nil)
			return
		}
		if err == nil {
			err = tx.Write(ctx, []store.Write{store.Change(key.Namespace, stored[key], encode(doc, value))})
		}
		if err == nil {
			err = tx.Commit(ctx)
		}
		if tx.Abort(ctx, err); errors.Is(err, store.ErrWriteConflict) || errors.Is(err, store.ErrTemporary) {
			w.endDead(backoff.Waited() - time.Minute) // the server's own limit
			continue
		}
		if err == nil {
			w.mu.Lock()
			defer w.mu.Unlock()
			written := effect{Reads: []cell{{doc, decode(stored[key])}}, Writes: []cell{{doc, value}}}
			w.history.others = append(w.history.others, porcupine.Operation{Input: written, Call: began, Return: w.clock.Add(1)})
		}
		return
	}
}

// hold keeps a document in a user's slow transaction, or in that of a process which has died.
func (w *world) hold(doc int, dies bool) {
	ctx := context.Background()
	tx, _ := w.outside().Begin(ctx, nil)
	if _, err := tx.Lock(ctx, []store.Key{keyOf(doc)}); err == nil && dies {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.dead = append(w.dead, tx)
		return
	}
	w.seen.note("a long transaction")
	w.pause(3 * time.Second)
	tx.Abort(ctx, nil)
}

func (w *world) failOver() {
	w.seen.note("a failover")
	w.db.Failover()
}

// goDown fails every command for a while, sometimes for longer than a call waits.
func (w *world) goDown() {
	w.seen.note("an outage")
	w.down.Store(true)
	defer w.down.Store(false)
	w.pause(store.OutageLimit * 3 / 2)
}
