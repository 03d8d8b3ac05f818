package mongostore

import (
	"context"
	"errors"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// MongoDB locks a document only for a write that really changes it. Such a write is
// mostly rolled back. If it is to be committed, the document's next write undoes it.
type lockKind int

const (
	// byField sets lockField, which tells a reader of change streams what it is.
	byField lockKind = iota + 1
	// byOrder reverses the order of the fields, for a collection whose validator refuses lockField.
	byOrder

	lockField = "oncebox_lock"
	// lockTries is how often a lock is tried in a row once the gate is closed. Whoever
	// is in the way then is a plain write or a commit, and is gone in a moment.
	lockTries = 4
)

// Lock implements [store.Transaction].
func (t *transaction) Lock(ctx context.Context, keys []store.Key) (store.Documents, error) {
	if len(keys) == 0 {
		return store.Documents{}, nil
	}
	if err := t.closeGate(ctx, keys); err != nil {
		return nil, err
	}
	for try := 1; ; try++ {
		docs, err := t.lockAll(ctx, keys)
		if try == lockTries || !errors.Is(err, store.ErrWriteConflict) {
			return docs, err
		}
		t.Unlock()
	}
}

func (t *transaction) lockAll(ctx context.Context, keys []store.Key) (store.Documents, error) {
	docs := make(store.Documents, len(keys))
	t.locks = make(map[store.Key]lockKind, len(keys))
	for keys := range stretches(keys, sameCollection) {
		if err := t.lockIn(ctx, keys, docs); err != nil {
			return nil, err
		}
	}
	return docs, nil
}

// lockIn locks documents of one collection.
func (t *transaction) lockIn(ctx context.Context, keys []store.Key, docs store.Documents) error {
	namespace, kind := keys[0].Namespace, byField
	if _, strict := t.store.strict.Load(namespace); strict {
		kind = byOrder
	}
	if err := t.willWrite(ctx, namespace); err != nil {
		return err
	}
	if !slices.Contains(t.lockedIn, namespace) {
		t.lockedIn = append(t.lockedIn, namespace)
	}
	err := t.run(ctx, func(ctx context.Context) error {
		if kind == byField && len(keys) > 1 {
			return t.lockMany(ctx, keys, docs)
		}
		return t.lockEach(ctx, keys, docs, kind)
	})
	if HasCode(err, codeValidationFailed) {
		t.store.strict.Store(namespace, true)
	}
	for _, key := range keys {
		if docs[key] != nil {
			t.locks[key] = kind
		}
	}
	return err
}

// takeLock returns the kind of lock that a write must undo, or zero.
func (t *transaction) takeLock(write store.Write) lockKind {
	if len(t.locks) == 0 || write.Before == nil {
		return 0
	}
	key := store.StoredKey(write.Namespace, write.Before)
	defer delete(t.locks, key)
	return t.locks[key]
}

func setLock(c *document.Builder, name string) *document.Builder {
	id := bson.NewObjectID()
	return c.Open(name).Open("$set").Value(lockField, bson.RawValue{Type: bson.TypeObjectID, Value: id[:]}).Close().Close()
}

// lockEach takes one command for each document, which returns it as it was.
func (t *transaction) lockEach(ctx context.Context, keys []store.Key, docs store.Documents, kind lockKind) error {
	db, collection := t.store.locate(keys[0].Namespace)
	for _, key := range keys {
		command := document.New(192).String("findAndModify", collection).Open("query").Value("_id", key.ID()).Close()
		if kind == byOrder {
			command.OpenArray("update").Open("0").Open("$replaceWith").Open("$arrayToObject").Open("$reverseArray").
				String("$objectToArray", "$$ROOT").Close().Close().Close().Close().Close()
		} else {
			setLock(command, "update")
		}
		var reply bson.Raw
		err := Bounded(ctx, 0, func(ctx context.Context) (err error) {
			reply, err = db.RunCommand(ctx, []byte(command.Done())).Raw()
			return err
		})
		if err != nil {
			return err
		}
		if doc, found := document.Get(reply, "value").DocumentOK(); found {
			docs[key], t.wrote = doc, true
		}
	}
	return nil
}

// lockMany takes all documents in one command, before any of them can change again, and then reads them.
func (t *transaction) lockMany(ctx context.Context, keys []store.Key, docs store.Documents) error {
	db, collection := t.store.locate(keys[0].Namespace)
	command := document.New(128+48*len(keys)).String("update", collection).OpenArray("updates").Open("0")
	setLock(matchKeys(command.Open("q"), keys).Close(), "u").Bool("multi", true).Close().Close()
	if err := Bounded(ctx, 0, func(ctx context.Context) error { return db.RunCommand(ctx, []byte(command.Done())).Err() }); err != nil {
		return err
	}
	t.wrote = true
	locked := store.Documents{}
	err := t.store.read(ctx, keys, locked, false)
	for key, doc := range locked {
		original := document.New(len(doc))
		for name, value := range document.Members(doc) {
			if string(name) != lockField {
				original.Copy(name, value)
			}
		}
		docs[key] = original.Done()
	}
	return err
}
