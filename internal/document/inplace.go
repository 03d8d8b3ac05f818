package document

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// inPlace reports, without allocating, that no nested document can have moved
// in a way that matters. Most calls end here and never pay for a trace. Changed
// is the type of a top-level container that is known to have changed.
func inPlace(root source, after bson.RawValue, changed bson.Type) bool {
	return changed != bson.TypeArray && editsOneDocument(root.before, after, true) || fullyKnown(root) && keepsItsOrder(root.before, after, root.shape)
}

// editsOneDocument reports whether the changes lead down one chain of nested
// documents, each of which keeps its id, or its text, or all but one member.
func editsOneDocument(before, after bson.RawValue, root bool) bool {
	was := newIndex(before.Value)
	containers, scalars, text, kept := 0, 0, false, 0
	for name, value := range Members(after.Value) {
		old := was.get(name)
		if isContainer(old) {
			kept++
		}
		switch {
		case old.Equal(value):
		case !isContainer(old) && !isContainer(value):
			scalars, text = scalars+1, text || isText(old)
		case containers > 0 || !isDocument(old) || !isDocument(value) || !editsOneDocument(old, value, false):
			return false
		default:
			containers++
		}
	}
	for _, old := range Members(before.Value) {
		if isContainer(old) {
			kept--
		}
	}
	if kept != 0 || root {
		return kept == 0
	}
	id := idOf(before)
	return id.Equal(idOf(after)) && (id.Type != 0 || !text || scalars+containers == 1)
}

// fullyKnown reports whether the Go type writes each nested document and list that it has just as it is stored.
func fullyKnown(root source) bool {
	for name, child := range root.children() {
		unknown := child.before.Type == 0 && root.shape != nil && !root.shape.declares(name)
		if (isContainer(child.stored) || isContainer(child.before) && child.stored.Type != 0) && !unknown && !child.stored.Equal(child.before) {
			return false
		}
	}
	return true
}

// keepsItsOrder reports whether elements can be paired by their positions. A
// list of a static type needs no pairing when it is fully known. Any other may
// hold numbers of several types, which would be mixed up after a shift.
func keepsItsOrder(before, after bson.RawValue, shape *Shape) bool {
	if before.Type != after.Type || !isContainer(after) || shape != nil && shape.Static || bytes.Equal(before.Value, after.Value) {
		return true
	}
	was, edited := newIndex(before.Value), 0
	for name, value := range Members(after.Value) {
		old := was.get(name)
		if old.Type == 0 && !isDocument(after) {
			break // the rest were appended
		}
		if !old.Equal(value) {
			edited++
		}
		if !keepsItsOrder(old, value, shape.inside(name)) {
			return false
		}
	}
	return isDocument(after) || edited == 0 || edited == 1 && len(was.at) == 0
}
