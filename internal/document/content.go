package document

import (
	"bytes"
	"hash/maphash"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// same reports whether two values are equal but for the order of their members.
// The driver writes a Go map in another order each time.
func same(a, b bson.RawValue) bool {
	if a.Type != b.Type || len(a.Value) != len(b.Value) {
		return false
	}
	if equal := bytes.Equal(a.Value, b.Value); equal || !isContainer(a) {
		return equal
	}
	other := newIndex(b.Value)
	for name, value := range Members(a.Value) {
		if !same(value, other.get(name)) {
			return false
		}
	}
	return true
}

// hash is equal for values that are the same.
func hash(seed maphash.Seed, value bson.RawValue) uint64 {
	if !isContainer(value) {
		return maphash.Bytes(seed, value.Value)
	}
	var sum uint64
	for name, member := range Members(value.Value) {
		sum += maphash.Comparable(seed, [2]uint64{maphash.Bytes(seed, name), hash(seed, member)})
	}
	return sum
}

// blank reports whether a value is what a Go field holds before it is set.
func blank(value bson.RawValue) bool {
	data := value.Value
	if value.Type == bson.TypeString || value.Type == bson.TypeBinary {
		data = data[4:] // past the length
	}
	return len(bytes.TrimLeft(data, "\x00")) == 0 || value.Type == bson.TypeString && string(data) == "00000000-0000-0000-0000-000000000000\x00"
}

// idOf returns a document's _id, or else its id, or the zero value.
func idOf(doc bson.RawValue) (id bson.RawValue) {
	if !isDocument(doc) {
		return id
	}
	for name, value := range Members(doc.Value) {
		if (string(name) == "_id" || string(name) == "id" && id.Type == 0) && !blank(value) {
			id = value
		}
	}
	return id
}

func isText(value bson.RawValue) bool {
	return value.Type == bson.TypeString || value.Type == bson.TypeObjectID || value.Type == bson.TypeBinary || value.Type == bson.TypeSymbol
}

// leaf is a scalar in a document or in the documents nested in it, but not in its lists.
type leaf struct {
	path, value string
	// text is set for strings, ObjectIDs and binaries. They name things, whereas numbers and dates mostly measure them.
	text bool
}

// leavesOf lists the leaves of doc, sorted by path.
func leavesOf(doc, stored bson.RawValue) (leaves []leaf) {
	eachLeaf(nil, doc, stored, func(path []byte, value bson.RawValue, text bool) {
		leaves = append(leaves, leaf{string(path), string(value.Value), text})
	})
	slices.SortFunc(leaves, func(a, b leaf) int { return strings.Compare(a.path, b.path) })
	return leaves
}

// eachLeaf visits the scalars of doc that are not blank. The stored document,
// if there is one, says which are text, since a Go type may write a decimal as a string.
func eachLeaf(prefix []byte, doc, stored bson.RawValue, visit func(path []byte, value bson.RawValue, text bool)) {
	if !isDocument(doc) {
		return
	}
	var had index
	if isDocument(stored) {
		had = newIndex(stored.Value)
	}
	for name, value := range Members(doc.Value) {
		path := name
		if len(prefix) > 0 {
			path = slices.Concat(prefix, []byte{0}, name)
		}
		if kept := had.get(name); isDocument(value) {
			eachLeaf(path, value, kept, visit)
		} else if !isContainer(value) && !blank(value) {
			visit(path, value, isText(value) && (kept.Type == 0 || isText(kept)))
		}
	}
}

func textOf(leaves []leaf) []leaf {
	return slices.DeleteFunc(slices.Clone(leaves), func(l leaf) bool { return !l.text })
}

// valueAt returns the value of the leaf with a path, or "".
func valueAt(leaves []leaf, path string) string {
	if at, found := slices.BinarySearchFunc(leaves, path, func(l leaf, path string) int { return strings.Compare(l.path, path) }); found {
		return leaves[at].value
	}
	return ""
}

// shared counts the leaves of a that b has too.
func shared(a, b []leaf) (n int) {
	for _, l := range a {
		if valueAt(b, l.path) == l.value {
			n++
		}
	}
	return n
}
