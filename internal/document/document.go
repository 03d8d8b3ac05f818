// Package document reads and edits raw BSON documents without decoding them.
// It takes documents that the server or the codec made, so it trusts their framing.
package document

import (
	"bytes"
	"iter"
	"math"
	"math/big"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Members yields the names and values of a document or an array, in order.
// Both point into doc.
func Members(doc []byte) iter.Seq2[[]byte, bson.RawValue] {
	return func(yield func([]byte, bson.RawValue) bool) {
		for rest := body(doc); ; {
			name, value, ok := rest.next()
			if !ok || !yield(name, value) {
				return
			}
		}
	}
}

// cursor is the members of a document that have not been read yet.
type cursor []byte

func body(doc []byte) cursor {
	if len(doc) < bsoncore.EmptyDocumentLength {
		return nil
	}
	return doc[4 : len(doc)-1]
}

func (c *cursor) next() (name []byte, value bson.RawValue, ok bool) {
	rest := *c
	if len(rest) == 0 {
		return nil, value, false
	}
	end := 1 + bytes.IndexByte(rest[1:], 0)
	if end == 0 {
		return nil, value, false
	}
	read, after, ok := bsoncore.ReadValue(rest[end+1:], bsoncore.Type(rest[0]))
	*c = after
	return rest[1:end], bson.RawValue{Type: bson.Type(rest[0]), Value: read.Data}, ok
}

// Get returns the member called name, or the zero value, whose Type is 0.
func Get(doc []byte, name string) bson.RawValue {
	for key, value := range Members(doc) {
		if string(key) == name {
			return value
		}
	}
	return bson.RawValue{}
}

// Value wraps a document as a value.
func Value(doc []byte) bson.RawValue {
	return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}
}

// Absent reports whether a value is missing or null.
func Absent(value bson.RawValue) bool {
	return value.Type == 0 || value.Type == bson.TypeNull || value.Type == bson.TypeUndefined
}

// Whole reads a whole number of any of the types that Node or Go writes one as.
func Whole(value bson.RawValue) (int64, bool) {
	switch value.Type {
	case bson.TypeInt32:
		return int64(value.Int32()), true
	case bson.TypeInt64:
		return value.Int64(), true
	case bson.TypeDouble:
		f := value.Double()
		return int64(f), f == math.Trunc(f) && f >= math.MinInt64 && f < math.MaxInt64
	case bson.TypeDecimal128:
		exact, ok := Decimal(value)
		if !ok || !exact.IsInt() {
			return 0, false
		}
		return exact.Num().Int64(), exact.Num().IsInt64()
	}
	return 0, false
}

// Decimal returns the exact value of a finite Decimal128.
func Decimal(value bson.RawValue) (*big.Rat, bool) {
	return new(big.Rat).SetString(value.Decimal128().String())
}

// Changes yields each member that differs between two documents, with its value
// in after; the zero value stands for a member that is gone.
func Changes(before, after []byte) iter.Seq2[[]byte, bson.RawValue] {
	return func(yield func([]byte, bson.RawValue) bool) {
		old, current := newIndex(before), newIndex(after)
		for name, value := range Members(after) {
			if !old.get(name).Equal(value) && !yield(name, value) {
				return
			}
		}
		for name := range Members(before) {
			if current.get(name).Type == 0 && !yield(name, bson.RawValue{}) {
				return
			}
		}
	}
}

// Overlay returns doc with the members of top set on it.
func Overlay(doc, top []byte) bson.Raw {
	old, set := newIndex(doc), newIndex(top)
	out := New(len(doc) + len(top))
	for name, value := range Members(doc) {
		if replacement := set.get(name); replacement.Type != 0 {
			value = replacement
		}
		out.Copy(name, value)
	}
	for name, value := range Members(top) {
		if old.get(name).Type == 0 {
			out.Copy(name, value)
		}
	}
	return out.Done()
}

// index finds members by name: by scanning in a small document, through a map
// in a wide one, where scanning for each member would be quadratic.
type index struct {
	doc  []byte
	wide map[string]bson.RawValue
}

const wideDocument = 16

func newIndex(doc []byte) index {
	count := 0
	for range Members(doc) {
		count++
	}
	if count < wideDocument {
		return index{doc: doc}
	}
	wide := make(map[string]bson.RawValue, count)
	for name, value := range Members(doc) {
		wide[string(name)] = value
	}
	return index{wide: wide}
}

func (i index) get(name []byte) bson.RawValue {
	if i.wide != nil {
		return i.wide[string(name)]
	}
	for key, value := range Members(i.doc) {
		if bytes.Equal(key, name) {
			return value
		}
	}
	return bson.RawValue{}
}
