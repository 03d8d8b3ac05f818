package schema

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Fit adapts a value encoded from Go, where a nil pointer, slice or map became null.
//
// At any depth, a null member that the schema does not accept is dropped, or
// becomes [] or {} if it is required and of that type. A null that stands for an
// array in a list or a map becomes [], and a null at the top becomes [] or {}.
// Absent members get their defaults. If nothing changes, value itself is returned.
func (s *Schema) Fit(value bson.RawValue) (fitted bson.RawValue, changed bool) {
	if s == nil {
		return value, false
	}
	if isNull(value) && !s.acceptsNull {
		value, changed = emptyOf(s.allowedTypes(), value)
	}
	fitted, inside := s.fit(value, true, 0)
	return fitted, changed || inside
}

func (s *Schema) fit(value bson.RawValue, defaults bool, depth int) (bson.RawValue, bool) {
	if value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeArray || depth > MaxDepth {
		return value, false
	}
	value, changed := s.fitInside(value, defaults, depth)
	// Which branch is meant shows only in the result, so a branch's changes are kept when they mend the value.
	for _, part := range s.parts {
		for _, branch := range part.branches {
			if slices.Contains(s.parts, branch) {
				continue
			}
			if mended, ok := branch.fit(value, false, depth); ok && part.Check(value) != nil && part.Check(mended) == nil {
				value, changed = mended, true
			}
		}
	}
	return value, changed
}

func (s *Schema) fitInside(container bson.RawValue, defaults bool, depth int) (bson.RawValue, bool) {
	var out []byte // the length and the elements so far; nil until something changes
	var buffer [4]*Schema
	in := elementsOf(container)
	for done := lengthSize; in.next(); done += len(in.name) + 2 + len(in.value.Value) {
		schemas := appendInside(buffer[:0], s.parts, container.Type, in.name, in.index)
		value, changed, dropped := in.value, false, false
		if isNull(value) && slices.ContainsFunc(schemas, func(inner *Schema) bool { return !inner.acceptsNull }) {
			value, changed = emptyOf(s.standIns(container.Type, in.name, schemas), value)
			dropped = !changed && container.Type != bson.TypeArray
		}
		for _, inner := range schemas {
			if fitted, ok := inner.fit(value, defaults, depth+1); ok {
				value, changed = fitted, true
			}
		}
		if out == nil && (changed || dropped) {
			out = append(make([]byte, 0, len(container.Value)+lengthSize+1), container.Value[:done]...)
		}
		if out != nil && !dropped {
			out = appendElement(out, string(in.name), value)
		}
	}
	if in.malformed {
		return container, false
	}
	fitted := container
	if out != nil {
		fitted.Value = closeDocument(out)
	}
	if !defaults || container.Type == bson.TypeArray {
		return fitted, out != nil
	}
	fitted, added := s.addDefaults(fitted)
	return fitted, added || out != nil
}

// standIns returns the types whose empty value may replace a null inside a container.
func (s *Schema) standIns(container bson.Type, name []byte, schemas []*Schema) typeSet {
	types := anyType
	for _, inner := range schemas {
		types &= inner.allowedTypes()
	}
	switch {
	case container != bson.TypeArray && s.requires(name):
		return types
	case container == bson.TypeArray || s.Property(string(name)) == nil:
		return types &^ objectType // it may have been a nil pointer, and {} would invent a value
	}
	return 0
}

func (s *Schema) addDefaults(document bson.RawValue) (bson.RawValue, bool) {
	added := false
	for _, part := range s.parts {
		for _, d := range part.defaults {
			if !hasMember(document, d.name) {
				open := slices.Clip(document.Value[:len(document.Value)-1])
				document.Value, added = closeDocument(appendElement(open, d.name, d.bson)), true
			}
		}
	}
	return document, added
}

func hasMember(document bson.RawValue, name string) bool {
	for in := elementsOf(document); in.next(); {
		if string(in.name) == name {
			return true
		}
	}
	return false
}

// emptyOf returns [] or {} if the types leave no doubt which is wanted, and otherwise null as it was.
func emptyOf(types typeSet, null bson.RawValue) (bson.RawValue, bool) {
	switch types &^ nullType {
	case arrayType:
		return bson.RawValue{Type: bson.TypeArray, Value: bsoncore.BuildDocument(nil)}, true
	case objectType:
		return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: bsoncore.BuildDocument(nil)}, true
	}
	return null, false
}

func appendElement(open []byte, name string, value bson.RawValue) []byte {
	return bsoncore.AppendValueElement(open, name, bsoncore.Value{Type: bsoncore.Type(value.Type), Data: value.Value})
}

func closeDocument(open []byte) []byte {
	return bsoncore.UpdateLength(append(open, 0), 0, int32(len(open)+1))
}
