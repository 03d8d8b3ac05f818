package document

import (
	"hash/maphash"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// identity says which members tell the documents of a list apart, judging by their values and never by their names.
type identity struct {
	// paths names the members, as leaves do.
	paths []string
	// unique is set if no two documents agree on them.
	unique bool
	// byText is set if they are all text, and not the same in every document.
	byText bool
}

// identity takes the text members that differ in every document. If there are
// none, it takes all the text. If that is the same throughout, it adds the
// numbers and dates that differ in every document.
func (l *list) identity() *identity {
	if l.identified != nil {
		return l.identified
	}
	type column struct {
		path   string
		text   bool
		values []uint64
	}
	columns, seed := map[string]*column{}, maphash.MakeSeed()
	for _, o := range l.originals {
		eachLeaf(nil, o.before, o.stored, func(path []byte, value bson.RawValue, text bool) {
			c := columns[string(path)]
			if c == nil {
				c = &column{path: string(path), text: true}
				columns[c.path] = c
			}
			c.text, c.values = c.text && text, append(c.values, maphash.Bytes(seed, value.Value))
		})
	}
	var distinctText, distinctOthers, text []string
	textVaries := false
	for _, c := range columns {
		filled := len(c.values) == len(l.originals)
		slices.Sort(c.values)
		values := len(slices.Compact(c.values))
		if c.text {
			text, textVaries = append(text, c.path), textVaries || values > 1 || !filled
		}
		if values == len(l.originals) && c.text {
			distinctText = append(distinctText, c.path)
		} else if values == len(l.originals) {
			distinctOthers = append(distinctOthers, c.path)
		}
	}
	switch {
	case len(distinctText) > 0:
		l.identified = &identity{paths: distinctText, unique: true, byText: true}
	case textVaries:
		l.identified = &identity{paths: text, byText: true}
	default:
		l.identified = &identity{paths: append(text, distinctOthers...), unique: len(distinctOthers) > 0}
	}
	slices.Sort(l.identified.paths)
	return l.identified
}

// of returns a key that is equal for documents with the same identity, or "" for one that has none.
func (id *identity) of(doc bson.RawValue) string {
	return signature(id.filter(leavesOf(doc, bson.RawValue{})))
}

func (id *identity) filter(leaves []leaf) []leaf {
	return slices.DeleteFunc(leaves, func(l leaf) bool {
		_, identifies := slices.BinarySearch(id.paths, l.path)
		return !identifies
	})
}
