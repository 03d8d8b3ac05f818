package document

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const noOrigin = -1

// trace finds, for each element of an edited array, the element that it was.
// Go slices carry no identity, so it goes by the best evidence left: the same
// id, the same content, the most values in members that tell the elements
// apart, and last the same place among its neighbours.
func trace(before, after []bson.RawValue) []int {
	t := tracer{before: before, after: after, origins: make([]int, len(after)), taken: make([]bool, len(before))}
	for i := range t.origins {
		t.origins[i] = noOrigin
	}
	keys := distinguishing(before)
	id := slices.IndexFunc(keys, func(name string) bool { return name == "id" || name == "_id" })
	if id >= 0 {
		t.pairBy(member(keys[id]))
		return t.origins
	}
	if len(before) == len(after) {
		for i := range after {
			if before[i].Equal(after[i]) {
				t.pair(i, i)
			}
		}
	}
	t.pairBy(func(element bson.RawValue) bson.RawValue { return element })
	if len(keys) > 0 {
		t.pairByVotes(keys)
	}
	if t.inOrder() {
		t.pairByPlace()
	} else if len(keys) == 0 {
		t.pairLast()
	}
	return t.origins
}

type tracer struct {
	before, after []bson.RawValue
	origins       []int
	taken         []bool
}

func (t *tracer) pair(from, to int) { t.origins[to], t.taken[from] = from, true }

func (t *tracer) pairBy(evidence func(bson.RawValue) bson.RawValue) {
	waiting := map[string][]int{}
	for i, element := range t.before {
		if !t.taken[i] {
			key := fingerprint(evidence(element))
			waiting[key] = append(waiting[key], i)
		}
	}
	for i, element := range t.after {
		if t.origins[i] != noOrigin {
			continue
		}
		key := fingerprint(evidence(element))
		if candidates := waiting[key]; len(candidates) > 0 {
			t.pair(candidates[0], i)
			waiting[key] = candidates[1:]
		}
	}
}

// pairByVotes pairs first the elements that agree on the most keys, and among
// those the ones in the same place: one key alone may be a status that moved on.
func (t *tracer) pairByVotes(keys []string) {
	holders := make(map[string]map[string]int, len(keys))
	for _, name := range keys {
		holders[name] = map[string]int{}
	}
	for from, element := range t.before {
		for name, value := range Members(element.Value) {
			if byValue := holders[string(name)]; byValue != nil && !t.taken[from] {
				byValue[fingerprint(value)] = from
			}
		}
	}
	type match struct{ from, to int }
	votes := map[match]int{}
	for to, element := range t.after {
		if t.origins[to] != noOrigin || element.Type != bson.TypeEmbeddedDocument {
			continue
		}
		for name, value := range Members(element.Value) {
			if from, held := holders[string(name)][fingerprint(value)]; held {
				votes[match{from, to}]++
			}
		}
	}
	moved := func(m match) int { return max(m.from-m.to, m.to-m.from) }
	for _, m := range slices.SortedFunc(maps.Keys(votes), func(a, b match) int {
		return cmp.Or(votes[b]-votes[a], moved(a)-moved(b), a.to-b.to, a.from-b.from)
	}) {
		if !t.taken[m.from] && t.origins[m.to] == noOrigin {
			t.pair(m.from, m.to)
		}
	}
}

// inOrder reports whether the elements paired so far kept their order, without which a place means nothing.
func (t *tracer) inOrder() bool {
	return slices.IsSorted(slices.DeleteFunc(slices.Clone(t.origins), func(from int) bool { return from == noOrigin }))
}

// pairLast pairs the two elements that are left over, if there are just two.
func (t *tracer) pairLast() {
	from, to := slices.Index(t.taken, false), slices.Index(t.origins, noOrigin)
	if len(t.before) == len(t.after) && from >= 0 && !slices.Contains(t.taken[from+1:], false) {
		t.pair(from, to)
	}
}

// pairByPlace takes an element for an edit of the one that followed its left neighbour.
func (t *tracer) pairByPlace() {
	next := 0
	for i := range t.after {
		if t.origins[i] == noOrigin && next < len(t.before) && !t.taken[next] {
			t.pair(next, i)
		}
		if t.origins[i] != noOrigin {
			next = t.origins[i] + 1
		}
	}
}

// distinguishing lists the members whose value differs in every element: those
// named like identifiers, and failing them only text, since amounts differ by accident.
func distinguishing(elements []bson.RawValue) []string {
	values := map[string]map[string]bool{}
	var names []string
	for i, element := range elements {
		if element.Type != bson.TypeEmbeddedDocument {
			return nil
		}
		for key, value := range Members(element.Value) {
			name := string(key)
			if i == 0 && (value.Type == bson.TypeString || identifies(name)) {
				names, values[name] = append(names, name), map[string]bool{}
			}
			if seen := values[name]; seen != nil {
				seen[fingerprint(value)] = true
			}
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return len(values[name]) < len(elements) })
	if slices.ContainsFunc(names, identifies) {
		return slices.DeleteFunc(names, func(name string) bool { return !identifies(name) })
	}
	return names
}

func identifies(name string) bool {
	switch name {
	case "id", "uuid", "key", "sku", "code", "name":
		return true
	}
	return strings.HasSuffix(name, "Id") || strings.HasSuffix(name, "ID") || strings.HasSuffix(name, "_id")
}

func member(name string) func(bson.RawValue) bson.RawValue {
	return func(element bson.RawValue) bson.RawValue {
		if element.Type != bson.TypeEmbeddedDocument {
			return bson.RawValue{}
		}
		return Get(element.Value, name)
	}
}

func fingerprint(value bson.RawValue) string { return string(rune(value.Type)) + string(value.Value) }
