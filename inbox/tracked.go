package inbox

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// tracked is one document of a run, and the value that stands for it.
type tracked[T any] struct {
	collection *Collection[T]
	// value is nil if the document is missing or deleted.
	value *T
	// stored is the document that value was read from, and before is as much of it as T shows.
	// For a document that the run inserted, both are what value was at that moment.
	stored, before bson.Raw
	inserted       bool
	// detached means that value has gone on to stand for another document.
	detached bool
}

// Load implements call.Document. A pointer that the handler has stays valid.
func (t *tracked[T]) Load(stored bson.Raw) (err error) {
	if stored == nil {
		*t = tracked[T]{collection: t.collection}
		return nil
	}
	value := new(T)
	if err := t.collection.encoding.decode(stored, value); err != nil {
		return t.unfit(err)
	}
	before, err := t.collection.encoding.encode(value)
	if err != nil {
		return t.unfit(err)
	}
	// The encoder has the last word on names. A registry may have a codec of its
	// own for T, and the driver keeps the tags by which it first read a struct.
	if err := t.collection.shape.CheckNames(stored); err != nil && t.collection.shape.CheckNames(before) == nil {
		return t.unfit(err)
	}
	if t.value != nil && !t.detached {
		*t.value, value = *value, t.value
	}
	*t = tracked[T]{collection: t.collection, value: value, stored: stored, before: before}
	return nil
}

// State implements call.Document.
func (t *tracked[T]) State() (bson.Raw, error) {
	if t.value == nil || t.detached {
		return t.stored, nil
	}
	after, err := t.collection.encoding.encode(t.value)
	switch {
	case err != nil:
		return nil, t.unfit(err)
	case document.Equivalent(t.before, after):
		return t.stored, nil
	case !sameID(t.before, after):
		return nil, t.unfit(errors.New("its _id was changed; insert a copy and delete the original instead"))
	case t.inserted:
		return withID(after, document.Get(t.stored, "_id")), nil
	}
	merged, err := document.Merge(t.stored, t.before, after, t.collection.shape)
	if err != nil {
		return nil, t.unfit(err)
	}
	return merged, nil
}

func (t *tracked[T]) unfit(cause error) error {
	return fmt.Errorf("%w: a document of %s, as a %s: %w", ErrInvalidEntity, t.collection.name, reflect.TypeFor[T](), cause)
}

func sameID(before, after bson.Raw) bool {
	old, current := document.Get(before, "_id"), document.Get(after, "_id")
	return old.Equal(current) || old.Type == bson.TypeEmbeddedDocument && current.Type == old.Type && document.Equivalent(old.Value, current.Value)
}

// withID returns doc with id as its first member, where MongoDB keeps it.
func withID(doc bson.Raw, id bson.RawValue) bson.Raw {
	out := document.New(len(doc)+len(id.Value)+8).Value("_id", id)
	for name, value := range document.Members(doc) {
		if string(name) != "_id" {
			out.Copy(name, value)
		}
	}
	return out.Done()
}

// insertion is a value on its way into a collection.
type insertion struct {
	key         store.Key
	doc, before bson.Raw
	generated   bool
}

// prepareInsert encodes a new document, and gives it an ObjectID if it has no key.
func (c *Collection[T]) prepareInsert(value *T) (in insertion, err error) {
	if in.before, err = c.encoding.encode(value); err != nil {
		return in, err
	}
	id := document.Get(in.before, "_id")
	if in.generated = isEmptyID[T](id); in.generated {
		generated := bson.NewObjectID()
		id = bson.RawValue{Type: bson.TypeObjectID, Value: generated[:]}
		c.fillID(value, id)
		if in.before, err = c.encoding.encode(value); err != nil {
			return in, err
		}
	}
	in.doc = withID(in.before, id)
	in.key, err = store.KeyOf(c.namespace, id)
	return in, err
}

func isEmptyID[T any](id bson.RawValue) bool {
	// In a struct, null is a nil pointer that was left for the key.
	unset := id.Type == 0 || id.Type == bson.TypeNull && reflect.TypeFor[T]().Kind() == reflect.Struct
	return unset || id.Type == bson.TypeObjectID && bytes.Equal(id.Value, bson.NilObjectID[:])
}

// fillID shows the handler a generated key, if its type has a place for one.
func (c *Collection[T]) fillID(value *T, id bson.RawValue) {
	if members, ordered := any(value).(*bson.D); ordered {
		others := slices.DeleteFunc(slices.Clone(*members), func(e bson.E) bool { return e.Key == "_id" })
		*members = append(bson.D{{Key: "_id", Value: id.ObjectID()}}, others...)
		return
	}
	// A type's own unmarshaler may reset the other fields, so it gets the whole document.
	doc := document.New(0).Value("_id", id).Done()
	if _, own := any(value).(bson.Unmarshaler); own || reflect.TypeFor[T]().Kind() == reflect.Slice {
		whole, _ := c.encoding.encode(value) // it has just been encoded
		doc = withID(whole, id)
	}
	_ = c.encoding.decode(doc, value) // as with the driver, the document gets the key all the same
}
