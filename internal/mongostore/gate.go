package mongostore

import (
	"context"
	"slices"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// closeGate keeps other instances from trying to lock the same documents. A lock
// lapses for a moment when its transaction gives way to the one that writes, and
// instances that keep trying would take it in that moment in a third of all rounds.
// Without the gate, a fifth is lost on a hot document.
//
// The gate is a placeholder for each document, inserted by a second transaction that is never committed.
func (t *transaction) closeGate(ctx context.Context, keys []store.Key) error {
	placeholders := make([]store.Write, len(keys))
	for i, key := range slices.SortedFunc(slices.Values(keys), store.Key.Compare) {
		database, collection := key.Namespace.Split()
		placeholder := document.New(0).Open("_id").String("collection", collection).Value("key", key.ID()).Close().Done()
		placeholders[i] = store.Insert(store.NamespaceOf(database, SessionsCollection), placeholder)
	}
	gate, err := t.store.Begin(ctx, nil)
	if err != nil {
		return err
	}
	if err := gate.Write(ctx, placeholders); err != nil {
		gate.Abort(ctx, err)
		return err
	}
	t.gate = gate
	return nil
}

// openGate does not wait, so that the next instance can get ready while this one commits.
func (t *transaction) openGate() {
	if gate := t.gate; gate != nil {
		t.gate = nil
		t.store.tasks.Go(func(ctx context.Context) { gate.Abort(ctx, nil) })
	}
}
