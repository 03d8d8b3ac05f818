package document

import (
	"fmt"
	"hash/maphash"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Go values carry no identity, so after a handler has run, only their content
// says which nested document is which. A trace finds the stored document that
// each changed one comes from, taking the strongest evidence first:
//
//  1. In its own field or list: the same id, the same content, or, in a list,
//     the same values in the members that tell the elements apart (list.go).
//  2. Among the documents that left their places: the same id or content.
//  3. Its own field, if its text is unchanged.
//  4. Anywhere: the same id or content, or the same text as a document that left its place.
//  5. Its own field. Failing that, it is new.
//
// Pairing two documents lets their members be compared in turn, so these steps
// repeat until nothing is left. Then the trace looks for doubts (doubt.go).

// original is a value of the stored document that may have moved.
type original struct {
	source
	path []step
	// claimed is set once a value is known to come from this one.
	claimed bool
	// list and position are set for an element.
	list     *list
	position int
}

func (o *original) sourceOrNone() source {
	if o == nil {
		return source{}
	}
	return o.source
}

// change is a document or a list that is not what stood in its place before.
type change struct {
	after bson.RawValue
	shape *Shape
	path  []step
	// place is what its field, or its position in a list, held before. Origin is what it comes from, or nil if it is new.
	place, origin *original
	settled       bool
	// list is set for an element.
	list *list

	members  map[string]*change
	elements []element
}

func (c *change) member(name []byte) *change {
	if c == nil {
		return nil
	}
	return c.members[string(name)]
}

type tracer struct {
	root source
	seed maphash.Seed
	// pending has the changes that are not settled, and guessed those that step 5 settled.
	pending, guessed []*change
	// departed has the documents that left their places, and vacated indexes them.
	departed []*original
	vacated  pool
	// everything serves step 4.
	everything pool
	scans      int
	err        error
}

func trace(root source, after bson.RawValue) (*change, error) {
	t := &tracer{root: root, seed: maphash.MakeSeed()}
	top := &change{after: after, shape: root.shape}
	t.settle(top, &original{source: root})
	steps := []func(*change){t.followMove, t.keepIfTextIsSame, t.searchEverywhere, t.keepOrCreate}
	for next := 0; len(t.pending) > 0 && t.err == nil; {
		batch, departed := t.pending, len(t.departed)
		t.pending = nil
		for _, c := range batch {
			steps[next](c)
		}
		// What a pairing uncovers may be stronger evidence than the next step has.
		if next++; len(t.pending) > 0 || len(t.departed) > departed {
			next = 0
		}
		t.pending = append(slices.DeleteFunc(batch, func(c *change) bool { return c.settled }), t.pending...)
	}
	t.findDoubts()
	return top, t.err
}

// settle records where a change comes from, and goes on to what is inside it.
func (t *tracer) settle(c *change, origin *original) {
	if c.origin, c.settled = origin, true; origin != nil {
		origin.claimed = true
	}
	if isDocument(c.after) {
		t.compareMembers(c)
	} else {
		t.compareElements(c)
	}
}

func (t *tracer) compareMembers(c *change) {
	from, now := c.origin.sourceOrNone(), newIndex(c.after.Value)
	places := map[string]*original{}
	for name, child := range from.children() {
		if value := now.get(name); child.holds(child.stored.Type) && !same(child.before, value) {
			place := &original{source: child, path: extend(c.origin.path, stepInto(from.stored.Type, from.shape, name))}
			if value.Type == child.stored.Type {
				places[string(name)] = place
			} else {
				t.depart(place)
			}
		}
	}
	was := newIndex(from.before.Value)
	for name, value := range Members(c.after.Value) {
		if !isContainer(value) || same(was.get(name), value) {
			continue
		}
		inner := &change{after: value, shape: c.shape.inside(name), path: extend(c.path, stepInto(c.after.Type, c.shape, name)), place: places[string(name)]}
		if c.members == nil {
			c.members = map[string]*change{}
		}
		c.members[string(name)] = inner
		if id := idOf(value); !isDocument(value) || id.Type != 0 && inner.place != nil && same(id, idOf(inner.place.before)) {
			t.settle(inner, inner.place)
			continue
		}
		if t.pending = append(t.pending, inner); inner.place != nil {
			t.depart(inner.place)
		}
	}
}

func extend(path []step, next step) []step { return append(slices.Clip(path), next) }

// depart notes that a document has left its place, or that all the documents of a list have.
func (t *tracer) depart(o *original) {
	if isDocument(o.before) {
		t.departed = append(t.departed, o)
		t.vacated.add(t.seed, o)
	} else if o.stored.Type == bson.TypeArray {
		t.settle(&change{after: bson.RawValue{Type: bson.TypeArray}}, o)
	}
}

// mayBeEdit reports whether a change may be an edit of what its field held.
func (c *change) mayBeEdit() bool {
	return c.list == nil && c.place != nil && idOf(c.place.before).Type == 0
}

// keepsText reports whether a change has all the text that its place had.
func (c *change) keepsText() bool {
	text := textOf(c.place.leaves())
	return shared(text, leavesOf(c.after, bson.RawValue{})) == len(text)
}

func (o *original) leaves() []leaf { return leavesOf(o.before, o.stored) }

func (t *tracer) followMove(c *change) {
	found := t.vacated.find(t.seed, c.after)
	o := found.unclaimed()
	if o == nil {
		return
	}
	// Two counters may well trade values, and so may the entries of a map.
	if c.mayBeEdit() && idOf(c.after).Type == 0 && (c.keepsText() || c.path[len(c.path)-1].any) {
		t.doubt(o, c.place)
		return
	}
	t.doubt(found.rivals...)
	t.settle(c, o)
}

func (t *tracer) keepIfTextIsSame(c *change) {
	if !c.mayBeEdit() || !c.keepsText() || idOf(c.after).Type != 0 {
		return
	}
	if !c.place.claimed {
		t.settle(c, c.place)
	} else if len(textOf(c.place.leaves())) > 0 {
		t.doubt(c.place) // either it moved and a like one took its place, or it was copied and then edited
	}
}

// maxScans is how many documents are looked for by a scan before an index of them all is worth building.
const maxScans = 3

func (t *tracer) findAnywhere(doc bson.RawValue) *bucket {
	if t.scans++; t.scans <= maxScans+1 {
		id := idOf(doc)
		t.everything = pool{}
		t.everything.addAll(t.seed, t.root, make([]step, 0, 8), func(before bson.RawValue) bool {
			return t.scans > maxScans || same(before, doc) || id.Type != 0 && same(id, idOf(before))
		})
	}
	return t.everything.find(t.seed, doc)
}

func (t *tracer) searchEverywhere(c *change) {
	found := t.findAnywhere(c.after)
	switch id := idOf(c.after); {
	case found == nil:
	case isText(id):
		t.doubt(found.rivals...)
		t.settle(c, found.originals[0])
		return
	case c.mayBeEdit() && !c.place.claimed && differInOne(c.place.leaves(), leavesOf(c.after, bson.RawValue{})):
	case pattern(found.originals[0].path) != pattern(c.path) && (id.Type == 0 || same(found.originals[0].before, c.after)):
		// It is either a copy or equal by chance. Among neighbours, chance is the rule.
		t.doubt(append(found.rivals, found.originals[0])...)
		if c.mayBeEdit() && !c.place.claimed {
			t.doubt(c.place)
		}
		t.settle(c, found.originals[0])
		return
	}
	if found = t.vacated.findByText(c.after); found.unclaimed() != nil && (c.list == nil || c.list != found.unclaimed().list) {
		t.doubt(found.rivals...)
		t.settle(c, found.unclaimed())
	}
}

func differInOne(a, b []leaf) bool { return max(len(a), len(b))-shared(a, b) <= 1 }

func (t *tracer) keepOrCreate(c *change) {
	t.guessed = append(t.guessed, c)
	// An element with no unknown fields has only BSON types to pass on, so a wrong guess does no harm.
	harmless := c.list != nil && c.place != nil && c.place.unknown() == ""
	if (c.mayBeEdit() || harmless) && !c.place.claimed {
		t.settle(c, c.place)
	} else {
		t.settle(c, nil)
	}
}

// doubt fails the trace if one of the documents, whose fate is not clear, has a field that the Go type does not know.
func (t *tracer) doubt(originals ...*original) {
	for _, o := range originals {
		if t.err != nil {
			return
		}
		if field := o.unknown(); field != "" {
			place := pathText(o.path)
			t.err = fmt.Errorf("field %.200q is not in the Go type, and the change does not show which document it now belongs to; "+
				"declare it in the type of %.200q, or declare an `id` or `_id` there, or keep unknown fields in a map tagged `bson:\",inline\"`", place+field, place)
		}
	}
}
