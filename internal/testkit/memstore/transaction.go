package memstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

type transaction struct {
	store Store
	term  int
	// restart means that the next command takes a new snapshot, and drops any locks.
	restart  bool
	snapshot int
	written  map[store.Key]bson.Raw
	// locked has the documents that it has locked and not written since.
	locked map[store.Key]bool
	ended  bool
}

// command runs work inside the transaction. As in MongoDB, a failure ends it.
func (t *transaction) command(ctx context.Context, before, after Point, work func() error) error {
	return t.store.command(ctx, before, after, func() error {
		if t.ended || t.term != t.store.term {
			return store.ErrTransactionGone
		}
		if t.restart {
			t.release()
			t.restart, t.locked, t.snapshot, t.written = false, map[store.Key]bool{}, t.store.committed, map[store.Key]bson.Raw{}
		}
		err := work()
		if err != nil {
			t.end()
		}
		return err
	})
}

func (t *transaction) release() {
	maps.DeleteFunc(t.store.holders, func(_ store.Key, holder *transaction) bool { return holder == t })
}

func (t *transaction) end() {
	t.release()
	t.ended = true
}

func (t *transaction) get(key store.Key) bson.Raw {
	if doc, own := t.written[key]; own {
		return doc
	}
	return t.store.at(key, t.snapshot)
}

func (t *transaction) put(key store.Key, doc bson.Raw) error {
	if holder := t.store.holders[key]; holder != nil && holder != t || t.store.changedSince(key, t.snapshot) {
		return store.ErrWriteConflict
	}
	t.store.holders[key], t.written[key] = t, doc
	return nil
}

func (t *transaction) Read(ctx context.Context, keys []store.Key) (store.Documents, error) {
	docs := store.Documents{}
	return docs, t.command(ctx, BeforeRead, AfterRead, func() error {
		for _, key := range keys {
			if t.locked[key] {
				panic("memstore: a locked document cannot be read")
			}
			if doc := t.get(key); doc != nil {
				docs[key] = doc
			}
		}
		return nil
	})
}

func (t *transaction) Find(ctx context.Context, query store.Query) (docs []bson.Raw, err error) {
	err = t.command(ctx, BeforeRead, AfterRead, func() error {
		docs = limited(query, t.store.scan(query.Namespace, slices.Collect(maps.Keys(t.written)), t.get))
		return nil
	})
	return docs, err
}

func (t *transaction) Lock(ctx context.Context, keys []store.Key) (store.Documents, error) {
	docs := store.Documents{}
	return docs, t.command(ctx, BeforeLock, AfterWrite, func() error {
		for _, key := range keys {
			if doc := t.get(key); doc != nil {
				if docs[key], t.locked[key] = doc, true; t.put(key, doc) != nil {
					return store.ErrWriteConflict
				}
			}
		}
		return nil
	})
}

func (t *transaction) Unlock() { t.restart = true }

func (t *transaction) Write(ctx context.Context, writes []store.Write) error {
	return t.command(ctx, BeforeWrite, AfterWrite, func() (mismatch error) {
		for i, write := range writes {
			found, err := t.apply(write)
			switch {
			case errors.Is(err, store.ErrWriteConflict):
				return err
			case err != nil:
				return &store.WriteError{Index: i, Err: err}
			case !found:
				mismatch = store.ErrMismatch // MongoDB goes on, and gives only a count at the end
			}
		}
		return mismatch
	})
}

func (t *transaction) apply(write store.Write) (found bool, err error) {
	named := write.Doc
	if write.Filter != nil {
		named = write.Filter
	} else if write.Before != nil {
		named = write.Before
	}
	key := store.StoredKey(write.Namespace, named)
	stored, next := t.get(key), write.Doc
	if t.locked[key] && write.Compare {
		panic("memstore: a locked document cannot be compared")
	}
	delete(t.locked, key)
	switch {
	case write.Verb == store.VerbMark:
		return true, t.put(key, named)
	case write.Verb == store.VerbInsert && stored != nil:
		return true, store.ErrMismatch
	case write.Verb == store.VerbInsert:
	case !matches(stored, write.Filter) || write.Compare && !bytes.Equal(stored, write.Before):
		return false, nil
	case write.Verb == store.VerbUpdate && write.Filter != nil:
		next = document.Overlay(stored, document.Get(write.Doc, "$set").Value)
	}
	if bytes.Equal(stored, next) {
		return true, nil // an update that changes nothing takes no lock
	}
	rules := t.store.rules[write.Namespace]
	if next != nil && rules.Validator != nil && !rules.Validator(next) {
		return true, ErrValidation
	}
	if err := t.put(key, next); err != nil || rules.Unique == "" {
		return true, err
	}
	return true, t.reindex(write.Namespace, document.Get(stored, rules.Unique), document.Get(next, rules.Unique))
}

// reindex keeps each value of a unique index as a document of its own, so that transactions conflict over it.
func (t *transaction) reindex(namespace store.Namespace, old, current bson.RawValue) error {
	if old.Equal(current) {
		return nil
	}
	if key, err := store.KeyOf(namespace+"/unique", old); err == nil {
		if err := t.put(key, nil); err != nil {
			return err
		}
	}
	key, err := store.KeyOf(namespace+"/unique", current)
	if err != nil {
		return nil // the document lacks the field
	}
	if t.get(key) != nil {
		return fmt.Errorf("%w: in %s", store.ErrUnique, namespace)
	}
	return t.put(key, document.New(0).Done())
}

func (t *transaction) Commit(ctx context.Context) error {
	d := t.store.Database
	defer t.Abort(ctx, nil)
	var commit int
	err := t.command(ctx, BeforeCommit, Replicating, func() error {
		if len(t.locked) > 0 {
			panic("memstore: a commit would leave a lock in a document")
		}
		d.committed++
		commit = d.committed
		for key, doc := range t.written {
			d.versions[key] = append(d.versions[key], version{commit, doc})
		}
		t.end()
		return nil
	})
	if commit == 0 {
		return err
	}
	d.mu.Lock()
	undone := t.term != d.term && commit > d.survived[t.term]
	if t.term == d.term {
		d.durable = max(d.durable, commit)
	}
	d.mu.Unlock()
	if undone {
		return store.ErrTransactionGone
	}
	if err := t.store.reach(ctx, AfterCommit); err != nil {
		return store.Because(store.ErrOutcomeUnknown, err)
	}
	return nil
}

func (t *transaction) Abort(context.Context, error) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	t.end()
}

func (t *transaction) Lend(ctx context.Context) context.Context { return ctx }
func (t *transaction) Classify(err error) error                 { return err }

func (t *transaction) SamePrimary(context.Context) (bool, error) {
	t.store.mu.Lock()
	defer t.store.mu.Unlock()
	return t.term == t.store.term, nil
}
