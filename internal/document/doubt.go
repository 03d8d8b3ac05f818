package document

import "go.mongodb.org/mongo-driver/v2/bson"

// maxLookalikes bounds how many documents with one value are compared with a document that lost that value.
const maxLookalikes = 8

// findDoubts looks at the documents that a trace found no evidence for. One
// that is gone may have been removed, or edited beyond recognition.
func (t *tracer) findDoubts() {
	if len(t.departed) == 0 || t.err != nil {
		return
	}
	holders, editedTo := map[leaf][]*change{}, map[*original]*change{}
	var textless []*change
	for _, c := range t.guessed {
		editedTo[c.origin] = c
		text := textOf(leavesOf(c.after, bson.RawValue{}))
		for _, l := range text {
			if len(holders[l]) < maxLookalikes {
				holders[l] = append(holders[l], c)
			}
		}
		if len(text) == 0 && len(textless) < maxLookalikes {
			textless = append(textless, c)
		}
	}
	for _, o := range t.departed {
		if idOf(o.before).Type != 0 {
			continue
		}
		if o.list != nil {
			t.doubt(o.list.lookalikes(t, o)...)
		}
		if o.claimed && editedTo[o] == nil || len(t.guessed) == 0 {
			continue
		}
		if o.list != nil && o.list.mayHaveEdited(o) {
			t.doubt(o)
		}
		if c := mayHaveMovedTo(o, editedTo[o], holders, textless); c != nil {
			if t.doubt(o); c.origin != nil {
				t.doubt(c.origin)
			}
		}
	}
}

// mayHaveMovedTo returns an unexplained document elsewhere that has gained some of what identified o, or nil.
// If o's own field holds a successor, the other must be at least as much like o.
func mayHaveMovedTo(o *original, successor *change, holders map[leaf][]*change, textless []*change) *change {
	leaves := o.leaves()
	text := textOf(leaves)
	if len(text) == 0 && successor == nil {
		for _, c := range textless {
			if c.place == nil && hasSameMembers(o.before, c.after) && pattern(c.path) != pattern(o.path) {
				return c
			}
		}
	}
	var kept []leaf
	if successor != nil {
		kept = leavesOf(successor.after, bson.RawValue{})
	} else if o.list != nil {
		text = o.list.identity().filter(text)
	}
	for _, l := range text {
		if valueAt(kept, l.path) == l.value {
			continue
		}
		for _, c := range holders[l] {
			gained := c.place == nil || c.list != nil || valueAt(c.place.leaves(), l.path) != l.value
			if gained && shared(leaves, leavesOf(c.after, bson.RawValue{})) >= shared(leaves, kept) {
				return c
			}
		}
	}
	return nil
}

// gaps describes a list by the elements that it kept. A gap is the stretch between two of those.
type gaps struct {
	reordered bool
	// of has the gap of each original, and bounds has the originals that the list kept.
	of     []int
	bounds []*original
	// filled has the gaps that hold a document with no known origin.
	filled map[int]bool
	// keptByContent has the originals that the list kept, if it was reordered.
	keptByContent map[uint64]*original
}

func (l *list) findGaps() *gaps {
	if l.gaps != nil {
		return l.gaps
	}
	g := &gaps{of: make([]int, len(l.originals)), filled: map[int]bool{}}
	stayed, gap, last := make([]bool, len(l.originals)), 0, -1
	for _, e := range l.elements {
		if e.origin != nil {
			g.reordered = g.reordered || e.origin.position < last
			stayed[e.origin.position], last = true, e.origin.position
			gap++
		} else if e.change != nil && (e.change.origin == nil || e.change.origin == e.change.place) {
			g.filled[gap] = true
		}
	}
	for i := range stayed {
		if g.of[i] = len(g.bounds); stayed[i] {
			g.bounds = append(g.bounds, &l.originals[i])
		}
	}
	l.gaps = g
	return g
}

// mayHaveEdited reports whether a document with no known origin stands where an edit of o could be.
// In a reordered list, a position is no evidence of that.
// Without text to go by, the elements that seem to have stayed may be edits too, so that is anywhere.
func (l *list) mayHaveEdited(o *original) bool {
	g := l.findGaps()
	return g.filled[g.of[o.position]] && !g.reordered || len(g.filled) > 0 && !l.identity().byText
}

// lookalikes returns o and an element that stayed, if the Go type cannot tell which of the two has left.
func (l *list) lookalikes(t *tracer, o *original) []*original {
	g := l.findGaps()
	var candidates []*original
	if g.reordered {
		if g.keptByContent == nil {
			g.keptByContent = map[uint64]*original{}
			for _, kept := range g.bounds {
				g.keptByContent[hash(t.seed, kept.before)] = kept
			}
		}
		candidates = append(candidates, g.keptByContent[hash(t.seed, o.before)])
	} else {
		// The nearest that stayed on either side, which bound its gap.
		for _, gap := range []int{g.of[o.position] - 1, g.of[o.position]} {
			if gap >= 0 && gap < len(g.bounds) {
				candidates = append(candidates, g.bounds[gap])
			}
		}
	}
	for _, other := range candidates {
		if other != nil && same(other.before, o.before) && !same(other.stored, o.stored) {
			return []*original{o, other.located()}
		}
	}
	return nil
}
