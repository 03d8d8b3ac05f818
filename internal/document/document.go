// Package document reads and edits raw BSON documents without decoding them.
// It takes documents that the server or the codec made, so it trusts their framing.
package document

import (
	"bytes"
	"encoding/binary"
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
	kind, data := bson.Type(rest[0]), rest[end+1:]
	size := sizeOf(kind, data)
	if size < 0 || size > len(data) {
		*c = nil
		return nil, value, false
	}
	*c = data[size:]
	return rest[1:end], bson.RawValue{Type: kind, Value: data[:size]}, true
}

// sizeOf returns the size of the value that data starts with, or -1. Every call
// reads each member several times, so the common types skip the driver's general reader.
func sizeOf(kind bson.Type, data []byte) int {
	switch {
	case kind == bson.TypeInt32:
		return 4
	case kind == bson.TypeInt64 || kind == bson.TypeDouble || kind == bson.TypeDateTime:
		return 8
	case kind == bson.TypeString && len(data) >= 4:
		return 4 + int(binary.LittleEndian.Uint32(data))
	case (kind == bson.TypeEmbeddedDocument || kind == bson.TypeArray) && len(data) >= 4:
		return int(binary.LittleEndian.Uint32(data))
	}
	if value, _, ok := bsoncore.ReadValue(data, bsoncore.Type(kind)); ok {
		return len(value.Data)
	}
	return -1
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
