package document

import (
	"bytes"
	"iter"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// source is a stored value, together with what the Go type made of it.
type source struct {
	stored, before bson.RawValue
	shape          *Shape
}

func isDocument(value bson.RawValue) bool { return value.Type == bson.TypeEmbeddedDocument }

func isContainer(value bson.RawValue) bool { return isDocument(value) || value.Type == bson.TypeArray }

// holds reports whether the source is a container of the given type, both as
// stored and to the Go type. A struct that was omitted as empty counts, since
// it may have unknown members.
func (s source) holds(kind bson.Type) bool {
	return s.stored.Type == kind && isContainer(s.stored) && (s.before.Type == kind || s.before.Type == 0)
}

// listsOneForOne reports whether the Go type has an element for each stored one. A plain slice always does.
func (s source) listsOneForOne() bool {
	return s.shape != nil && s.shape.Elem != nil && s.before.Type != 0 || count(s.stored.Value) == count(s.before.Value)
}

// children yields the stored members or elements, under the names that the Go type has for them.
func (s source) children() iter.Seq2[[]byte, source] {
	return func(yield func([]byte, source) bool) {
		// A marshaler that changes the length of a list leaves nothing to line up.
		if !s.holds(s.stored.Type) || s.stored.Type == bson.TypeArray && !s.listsOneForOne() {
			return
		}
		was := newIndex(s.before.Value)
		for name, stored := range Members(s.stored.Value) {
			name, before := s.shape.seenIn(&was, name)
			if !yield(name, source{stored, before, s.shape.inside(name)}) {
				return
			}
		}
	}
}

// unknown returns the path of a stored field that the Go type does not know, or
// "". A null does not count, since it says no more than its absence would.
func (s source) unknown() string {
	if bytes.Equal(s.stored.Value, s.before.Value) {
		return ""
	}
	for name, child := range s.children() {
		if child.before.Type == 0 && !Absent(child.stored) && !s.shape.declares(name) {
			return "." + string(name)
		}
		if path := child.unknown(); path != "" {
			return "." + string(name) + path
		}
	}
	return ""
}
