package document

import (
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// list pairs the elements of an edited list with those that it had.
type list struct {
	path      []step
	originals []original
	elements  []element
	// These are worked out when first needed.
	identified *identity
	gaps       *gaps
}

// element is a value in an edited list.
type element struct {
	after bson.RawValue
	// origin is the element of the same list that it comes from, or nil.
	origin *original
	// change is set for a document or a list, unless it is the same as its origin.
	change *change
}

func (e element) source() source { return e.origin.sourceOrNone() }

func (t *tracer) compareElements(c *change) {
	from := c.origin.sourceOrNone()
	l := &list{originals: make([]original, 0, count(from.stored.Value)), elements: make([]element, 0, count(c.after.Value))}
	for _, child := range from.children() {
		l.path = c.origin.path
		l.originals = append(l.originals, original{source: child, list: l, position: len(l.originals)})
	}
	for _, value := range Members(c.after.Value) {
		l.elements = append(l.elements, element{after: value})
	}
	c.elements = l.elements

	l.pairUnmoved()
	if !l.pairOnlyEdit() {
		l.pairBy(t, func(value bson.RawValue) bson.RawValue { return value })
		l.pairBy(t, idOf)
		l.pairEdited()
	}

	for i := range l.elements {
		e := &l.elements[i]
		if e.origin != nil && same(e.origin.before, e.after) {
			continue
		}
		var place *original
		if i < len(l.originals) && !l.originals[i].claimed {
			place = &l.originals[i]
		}
		// A scalar takes its type from the one that it replaces, and a list in a list is compared with it.
		if !isDocument(e.after) && place != nil && len(l.elements) == len(l.originals) && (place.holds(e.after.Type) || !isContainer(place.stored)) {
			l.pair(place, i)
		}
		if !isContainer(e.after) {
			continue
		}
		e.change = &change{after: e.after, shape: c.shape.inside(nil), path: extend(c.path, positionStep(i)), list: l}
		switch {
		case e.origin != nil && e.origin.holds(e.after.Type):
			t.settle(e.change, e.origin.located())
		case !isDocument(e.after):
			t.settle(e.change, nil)
		default:
			if t.pending = append(t.pending, e.change); place != nil && place.holds(e.after.Type) {
				e.change.place = place
			}
		}
	}
	for i := range l.originals {
		if o := &l.originals[i]; !o.claimed && o.holds(o.stored.Type) {
			t.depart(o.located())
		}
	}
}

func positionStep(i int) step { return step{strconv.AppendInt(nil, int64(i), 10), true} }

// located gives an element its path, which most elements never need.
func (o *original) located() *original {
	o.path = extend(o.list.path, positionStep(o.position))
	return o
}

func (l *list) pair(o *original, to int) { l.elements[to].origin, o.claimed = o, true }

// pairUnmoved pairs the unchanged elements at both ends, and all that are in their places if the length is the same.
func (l *list) pairUnmoved() {
	shorter, grown := min(len(l.originals), len(l.elements)), len(l.elements)-len(l.originals)
	start := 0
	for ; start < shorter; start++ {
		if same(l.originals[start].before, l.elements[start].after) {
			l.pair(&l.originals[start], start)
		} else if grown != 0 {
			break
		}
	}
	for from := len(l.originals) - 1; from >= start && from+grown >= start && same(l.originals[from].before, l.elements[from+grown].after); from-- {
		l.pair(&l.originals[from], from+grown)
	}
}

// pairBy pairs, in order, the remaining elements that give the same evidence.
func (l *list) pairBy(t *tracer, evidence func(bson.RawValue) bson.RawValue) {
	waiting := map[uint64][]*original{}
	for i := range l.originals {
		if o := &l.originals[i]; !o.claimed && evidence(o.before).Type != 0 {
			key := hash(t.seed, evidence(o.before))
			waiting[key] = append(waiting[key], o)
		}
	}
	for i, e := range l.elements {
		if e.origin != nil || len(waiting) == 0 {
			continue
		}
		key := hash(t.seed, evidence(e.after))
		if candidates := waiting[key]; len(candidates) > 0 && same(evidence(candidates[0].before), evidence(e.after)) {
			l.pair(candidates[0], i)
			waiting[key] = candidates[1:]
		}
	}
}

// pairEdited pairs the remaining documents that agree on what identifies them.
// If several do, only their positions can tell them apart.
func (l *list) pairEdited() {
	left := func(o original) bool {
		return !o.claimed && o.holds(bson.TypeEmbeddedDocument) && idOf(o.before).Type == 0
	}
	arrived := func(e element) bool { return e.origin == nil && isDocument(e.after) }
	if !slices.ContainsFunc(l.originals, left) || !slices.ContainsFunc(l.elements, arrived) {
		return
	}
	identity := l.identity()
	from, to := map[string][]int{}, map[string][]int{}
	for i, o := range l.originals {
		if left(o) {
			key := identity.of(o.before)
			from[key] = append(from[key], i)
		}
	}
	for i, e := range l.elements {
		if arrived(e) {
			key := identity.of(e.after)
			to[key] = append(to[key], i)
		}
	}
	for key, positions := range from {
		unique := identity.unique && len(to[key]) == 1
		if key != "" && (unique || slices.Equal(positions, to[key])) {
			for i, position := range positions {
				l.pair(&l.originals[position], to[key][i])
			}
		}
	}
}

// pairOnlyEdit spares the commonest edit a reading of the whole list: only one
// element has changed, and it has kept text that differs from its neighbour's.
func (l *list) pairOnlyEdit() bool {
	unpaired := func(e element) bool { return e.origin == nil }
	at := slices.IndexFunc(l.elements, unpaired)
	if at < 0 || len(l.elements) != len(l.originals) || slices.ContainsFunc(l.elements[at+1:], unpaired) ||
		!l.originals[at].holds(bson.TypeEmbeddedDocument) || !isDocument(l.elements[at].after) {
		return false
	}
	o, neighbour := &l.originals[at], &l.originals[(at+1)%len(l.originals)]
	text, differs := 0, o == neighbour
	was, now := newIndex(neighbour.before.Value), newIndex(l.elements[at].after.Value)
	for name, child := range o.children() {
		isName := isText(child.stored) && isText(child.before) && !blank(child.before)
		if (isName || isDocument(child.before)) && !same(child.before, now.get(name)) {
			return false
		}
		if isName {
			text, differs = text+1, differs || !child.before.Equal(was.get(name))
		}
	}
	if text == 0 || !differs || !same(idOf(o.before), idOf(l.elements[at].after)) {
		return false
	}
	l.pair(o, at)
	return true
}
