package document

import (
	"bytes"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// maxPaths is where a document is replaced whole, since the server's time for
// an update grows with the square of its paths.
const maxPaths = 1000

// Settable reports whether an update would read a name as a name, and not as a path or an operator.
func Settable(name []byte) bool {
	return len(name) > 0 && name[0] != '$' && bytes.IndexByte(name, '.') < 0
}

// Align returns after with its members in the order that MongoDB gives them when
// it updates before: the old ones stay in place, and new ones follow by name.
// A state in memory is then, byte for byte, what the server will store.
func Align(before, after []byte) bson.Raw {
	if sameNames(before, after) {
		return after
	}
	out := New(len(after))
	align(out, before, after)
	return out.Done()
}

func align(out *Builder, before, after []byte) {
	old, current := newIndex(before), newIndex(after)
	for name, was := range Members(before) {
		if value := current.get(name); bothDocuments(was, value) {
			align(out.Open(string(name)), was.Value, value.Value)
			out.Close()
		} else if value.Type != 0 {
			out.Copy(name, value)
		}
	}
	var added [][]byte
	for name := range Members(after) {
		if old.get(name).Type == 0 {
			added = append(added, name)
		}
	}
	slices.SortFunc(added, bytes.Compare)
	for _, name := range added {
		out.Copy(name, current.get(name))
	}
}

func sameNames(a, b []byte) bool {
	others := body(b)
	for name, value := range Members(a) {
		otherName, other, ok := others.next()
		if !ok || !bytes.Equal(name, otherName) || bothDocuments(value, other) && !sameNames(value.Value, other.Value) {
			return false
		}
	}
	return len(others) == 0
}

func bothDocuments(a, b bson.RawValue) bool {
	return a.Type == bson.TypeEmbeddedDocument && b.Type == bson.TypeEmbeddedDocument
}

// Equivalent reports whether two documents differ only in the order of their
// members, at any depth. The driver writes a Go map in a new order each time.
func Equivalent(a, b []byte) bool { return same(Value(a), Value(b)) }

// Edit is one path of an update. Old is the zero value for a path that is added, and New for one that is removed.
type Edit struct {
	Path     string
	Old, New bson.RawValue
}

// Edits returns the paths to set and unset so that MongoDB turns before into
// exactly after. It reports false if only a replacement can do that.
func Edits(before, after []byte) ([]Edit, bool) {
	edits, exact := appendEdits(nil, "", before, after)
	return edits, exact && len(edits) <= maxPaths
}

func appendEdits(edits []Edit, prefix string, before, after []byte) (_ []Edit, exact bool) {
	current, rest := newIndex(after), body(after)
	for name, old := range Members(before) {
		value := current.get(name)
		if value.Type != 0 {
			if next, _, _ := rest.next(); !bytes.Equal(next, name) {
				return nil, false // an update cannot move a member
			}
		}
		if old.Equal(value) {
			continue
		}
		if !Settable(name) {
			return nil, false
		}
		path := prefix + string(name)
		if bothDocuments(old, value) {
			if deeper, exact := appendEdits(edits, path+".", old.Value, value.Value); exact && len(deeper) <= maxPaths {
				edits = deeper
				continue
			}
		}
		edits = append(edits, Edit{path, old, value})
	}
	for previous := []byte(nil); ; {
		name, value, more := rest.next()
		if !more {
			return edits, true
		}
		// The server adds members by name, but orders the names that are numbers by their value.
		if !Settable(name) || previous != nil && (bytes.Compare(previous, name) > 0 || isDigit(previous[0]) && isDigit(name[0])) {
			return nil, false
		}
		edits, previous = append(edits, Edit{Path: prefix + string(name), New: value}), name
	}
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
