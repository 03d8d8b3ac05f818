package inbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
)

const (
	// MaxDocuments bounds the tracked documents that one call reads or inserts.
	MaxDocuments = call.MaxDocuments
	// MaxBytes bounds the tracked documents that one call reads, and also all that it writes.
	MaxBytes = store.MaxCallBytes
)

// Collection gives calls the documents of an existing collection as values of T.
// What a call leaves in a value is committed with its record, provided that no
// document which it read has changed meanwhile. If one has, the call runs again.
//
// Its methods take the context of a [Once] callback or of a manifest's handler,
// and otherwise return [ErrNoCall]. It is safe for concurrent use.
type Collection[T any] struct {
	client    *mongo.Client
	name      string
	namespace store.Namespace
	encoding  *encoding
	shape     *document.Shape
}

// Track makes a collection of the box's client available to calls, and creates it
// if need be. T means the same document as it does to the driver, and the stored
// fields that it lacks are kept. Other programs may go on writing the collection.
func Track[T any](ctx context.Context, box *Box, collection *mongo.Collection, options ...TrackOption) (*Collection[T], error) {
	if box == nil || collection == nil {
		return nil, fmt.Errorf("%w: the box or the collection is nil", ErrUntrackable)
	}
	db := collection.Database()
	c := &Collection[T]{client: db.Client(), name: collection.Name(), namespace: store.NamespaceOf(db.Name(), collection.Name())}
	if c.client != box.service.Store.Database().Client() {
		return nil, fmt.Errorf("%w: %s is on another client than the box, so they cannot share a transaction", ErrUntrackable, c.name)
	}
	if kind := reflect.TypeFor[T]().Kind(); kind != reflect.Struct && kind != reflect.Map && kind != reflect.Slice {
		return nil, fmt.Errorf("%w: a %s cannot stand for a document of %s; use a struct or a map", ErrUntrackable, reflect.TypeFor[T](), c.name)
	}
	var config trackConfig
	for _, option := range options {
		option(&config)
	}
	if c.encoding = config.encoding; c.encoding == nil {
		var err error
		if c.encoding, err = encodingOf(collection); err != nil {
			return nil, fmt.Errorf("%w: %s: %w", ErrUntrackable, c.name, err)
		}
	}
	c.shape = codec.ShapeOf[T](c.encoding.naming())
	if err := box.service.Store.CreateKeyed(ctx, c.namespace); err != nil {
		return nil, fmt.Errorf("track %s: %w", c.name, err)
	}
	return c, nil
}

// Get returns the document with an _id, or [ErrNotFound]. The id is always data,
// never an operator. Within one run, a document always has the same pointer.
func (c *Collection[T]) Get(ctx context.Context, id any) (*T, error) {
	return c.one(c.GetMany(ctx, []any{id}))
}

// GetMany is [Collection.Get] for a slice of ids, in one read. The result is in
// their order, and has nil for each document that is missing.
func (c *Collection[T]) GetMany(ctx context.Context, ids any) (values []*T, err error) {
	err = c.within(ctx, func(documents *call.Documents) error {
		list := reflect.ValueOf(ids)
		if list.Kind() != reflect.Slice {
			return record.Invalid(fmt.Errorf("GetMany takes a slice of ids, not a %T", ids))
		}
		var keys []store.Key
		var places []int
		for i := range list.Len() {
			key, possible, err := c.keyOf(list.Index(i).Interface())
			if err != nil {
				return err
			}
			if possible {
				keys, places = append(keys, key), append(places, i)
			}
		}
		opened, err := c.open(ctx, documents, keys)
		values = make([]*T, list.Len())
		for i, t := range opened {
			values[places[i]] = t.value
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// Peek is an unguarded [Collection.Get], for a document that all calls read and
// none changes, such as settings. The call commits even if the document changes
// meanwhile, and so calls do not conflict over it. The result is a copy, and changes
// to it are not committed, unless the call has got that document already.
func (c *Collection[T]) Peek(ctx context.Context, id any) (*T, error) {
	copied := &tracked[T]{collection: c}
	err := c.within(ctx, func(documents *call.Documents) error {
		key, possible, err := c.keyOf(id)
		if err != nil || !possible {
			return err
		}
		if documents.Opened(key) != nil {
			opened, err := c.open(ctx, documents, []store.Key{key})
			if err == nil {
				copied = opened[0]
			}
			return err
		}
		doc, err := documents.Attempt.Peek(ctx, key)
		if err != nil {
			return err
		}
		return errors.Join(documents.Use(1, len(doc)), copied.Load(doc))
	})
	return c.one([]*T{copied.value}, err)
}

// Insert adds a document. If its key is an empty ObjectID or is left out, Insert
// fills it. What the call leaves in the value is committed.
//
// A key or a unique value that is taken ends the call with [ErrUnique].
func (c *Collection[T]) Insert(ctx context.Context, value *T) error {
	return c.within(ctx, func(documents *call.Documents) error {
		if value == nil {
			return record.Invalid(errors.New("the document to insert is nil"))
		}
		in, err := c.prepareInsert(value)
		if err != nil {
			return fmt.Errorf("%w: a new document of %s: %w", ErrInvalidEntity, c.name, err)
		}
		opened, err := documents.Create(ctx, in.key, in.generated, c.blank)
		if err != nil {
			return err
		}
		t, err := c.typed(opened)
		if err != nil {
			return err
		}
		if t.value != nil {
			return fmt.Errorf("%w: index _id_ of %s", ErrUnique, c.name)
		}
		// A loop may fill one variable again and again. Each earlier document then stays as it was inserted.
		if earlier, reused := documents.Claim(value, t).(*tracked[T]); reused && earlier.inserted {
			earlier.detached = true
		}
		*t = tracked[T]{collection: c, value: value, stored: in.doc, before: in.before, inserted: true}
		return nil
	})
}

// Delete removes the document with an _id, or returns [ErrNotFound].
func (c *Collection[T]) Delete(ctx context.Context, id any) error {
	return c.within(ctx, func(documents *call.Documents) error {
		key, possible, err := c.keyOf(id)
		if err != nil {
			return err
		}
		if !possible {
			return c.notFound()
		}
		opened, err := c.open(ctx, documents, []store.Key{key})
		if err != nil {
			return err
		}
		if opened[0].value == nil {
			return c.notFound()
		}
		return opened[0].Load(nil)
	})
}

// within runs work on the documents of the call that ctx belongs to.
func (c *Collection[T]) within(ctx context.Context, work func(*call.Documents) error) error {
	run, err := call.RunOf(ctx)
	if err != nil {
		return fmt.Errorf("tracked collection %s: %w", c.name, err)
	}
	if run.Service.Store.Database().Client() != c.client {
		return fmt.Errorf("%w: %s is on another client than the call, so they cannot share a transaction", ErrUntrackable, c.name)
	}
	return run.WithDocuments(work)
}

// keyOf reports false for an id that no document can have, such as an operator.
func (c *Collection[T]) keyOf(id any) (key store.Key, possible bool, err error) {
	value, err := c.encoding.encodeID(id)
	if err != nil {
		return key, false, record.Invalid(fmt.Errorf("a %T cannot be an _id: %w", id, err))
	}
	key, err = store.KeyOf(c.namespace, value)
	if errors.Is(err, store.ErrBadID) {
		return key, false, nil
	}
	return key, err == nil, err
}

func (c *Collection[T]) blank() call.Document { return &tracked[T]{collection: c} }

func (c *Collection[T]) open(ctx context.Context, documents *call.Documents, keys []store.Key) ([]*tracked[T], error) {
	opened, err := documents.Open(ctx, keys, c.blank)
	if err != nil {
		return nil, err
	}
	typed := make([]*tracked[T], len(opened))
	for i, document := range opened {
		if typed[i], err = c.typed(document); err != nil {
			return nil, err
		}
	}
	return typed, nil
}

func (c *Collection[T]) typed(document call.Document) (*tracked[T], error) {
	t, same := document.(*tracked[T])
	if !same {
		return nil, fmt.Errorf("%w: the call has this document of %s as another type already; use one type for a document within a call", ErrInvalidEntity, c.name)
	}
	if t.detached {
		return t, t.Load(t.stored)
	}
	return t, nil
}

func (c *Collection[T]) one(values []*T, err error) (*T, error) {
	if err != nil {
		return nil, err
	}
	if len(values) == 0 || values[0] == nil {
		return nil, c.notFound()
	}
	return values[0], nil
}

func (c *Collection[T]) notFound() error { return fmt.Errorf("%w in %s", ErrNotFound, c.name) }
