package mongostore

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// MongoDB locks a document only for a write that really changes it. So a lock
// sets a field of its own, in a transaction that is never committed: no reader,
// index or change stream ever sees that field.
const lockField = "oncebox_lock"

// Lock implements [store.Transaction].
func (t *transaction) Lock(ctx context.Context, keys []store.Key) (store.Documents, error) {
	docs := make(store.Documents, len(keys))
	for keys := range stretches(keys, sameCollection) {
		if err := t.willWrite(ctx, keys[0].Namespace); err != nil {
			return nil, err
		}
		lock := t.lockMany
		// A validator might refuse the field, but it has no say in a delete.
		deleting := t.store.Constraints(ctx, keys[0].Namespace).Validated
		if deleting || len(keys) == 1 {
			lock = func(ctx context.Context, keys []store.Key, docs store.Documents) error {
				return t.lockEach(ctx, keys, docs, deleting)
			}
		}
		if err := t.run(ctx, func(ctx context.Context) error { return lock(ctx, keys, docs) }); err != nil {
			return nil, err
		}
	}
	return docs, nil
}

func setLock(c *document.Builder, name string) *document.Builder {
	return c.Open(name).Open("$set").Bool(lockField, true).Close().Close()
}

// lockEach takes one command for each document, which returns it as it was.
func (t *transaction) lockEach(ctx context.Context, keys []store.Key, docs store.Documents, deleting bool) error {
	db, collection := t.store.locate(keys[0].Namespace)
	for _, key := range keys {
		command := document.New(192).String("findAndModify", collection).Open("query").Value("_id", key.ID()).Close()
		if deleting {
			command.Bool("remove", true)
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
