package document

import (
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Merge applies to stored what changed between before and after: the stored
// document as a Go type saw it, and as a handler left it. Whatever the type
// does not know is in neither, and so survives, at any depth. Values that the
// handler left alone keep their stored bytes, or stay absent.
func Merge(stored, before, after []byte) bson.Raw {
	out := New(len(stored) + max(len(after)-len(before), 0) + 32)
	mergeMembers(out, stored, before, after)
	return out.Done()
}

// Reapply returns the members of changes, each merged with its stored value.
func Reapply(stored, before, changes []byte) bson.Raw {
	had, was := newIndex(stored), newIndex(before)
	out := New(len(changes) + 32)
	for name, value := range Members(changes) {
		if kept := had.get(name); Absent(kept) {
			out.Copy(name, value)
		} else {
			mergeValue(out, string(name), kept, was.get(name), value)
		}
	}
	return out.Done()
}

func mergeMembers(out *Builder, stored, before, after []byte) {
	had, was, now := newIndex(stored), newIndex(before), newIndex(after)
	for name, kept := range Members(stored) {
		old, current := was.get(name), now.get(name)
		switch {
		case old.Equal(current):
			out.Copy(name, kept)
		case current.Type != 0:
			mergeValue(out, string(name), kept, old, current)
		}
	}
	for name, current := range Members(after) {
		if had.get(name).Type == 0 && !was.get(name).Equal(current) {
			out.Copy(name, current)
		}
	}
}

func mergeValue(out *Builder, name string, stored, before, after bson.RawValue) {
	// A struct that was omitted as empty may still have had unknown members.
	comparable := stored.Type == after.Type && (before.Type == after.Type || before.Type == 0)
	switch {
	case before.Equal(after):
		out.Value(name, stored)
	case comparable && after.Type == bson.TypeEmbeddedDocument:
		mergeMembers(out.Open(name), stored.Value, before.Value, after.Value)
		out.Close()
	case comparable && after.Type == bson.TypeArray && !stored.Equal(before):
		mergeElements(out.OpenArray(name), elements(stored), elements(before), elements(after))
		out.Close()
	default:
		out.Value(name, after)
	}
}

func mergeElements(out *Builder, stored, before, after []bson.RawValue) {
	origins := trace(before, after)
	for i, element := range after {
		// A marshaler that changes the length leaves nothing to line up.
		if from := origins[i]; from != noOrigin && len(stored) == len(before) {
			mergeValue(out, strconv.Itoa(i), stored[from], before[from], element)
		} else {
			out.Value(strconv.Itoa(i), element)
		}
	}
}

func elements(array bson.RawValue) []bson.RawValue {
	var values []bson.RawValue
	for _, value := range Members(array.Value) {
		values = append(values, value)
	}
	return values
}
