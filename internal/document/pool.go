package document

import (
	"hash/maphash"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// pool finds stored documents by their id, their content or their text.
type pool struct {
	byID, byContent map[uint64]*bucket
	byText          map[string]*bucket
	// unread has the documents that are not yet in byText, which few traces need.
	unread []*original
}

// bucket holds documents that look alike to the Go type.
type bucket struct {
	originals []*original
	// rivals has two of them whose unknown fields may differ, if there are any.
	rivals []*original
	// claimed counts the leading originals that are known to be claimed.
	claimed int
}

func addTo[K comparable](buckets *map[K]*bucket, key K, o *original) {
	if *buckets == nil {
		*buckets = map[K]*bucket{}
	}
	b := (*buckets)[key]
	if b == nil {
		b = new(bucket)
		(*buckets)[key] = b
	} else if first := b.originals[0]; b.rivals == nil && !same(first.stored, o.stored) && first.unknown()+o.unknown() != "" {
		b.rivals = []*original{first, o}
	}
	b.originals = append(b.originals, o)
}

func (b *bucket) unclaimed() *original {
	for b != nil && b.claimed < len(b.originals) {
		if o := b.originals[b.claimed]; !o.claimed {
			return o
		}
		b.claimed++
	}
	return nil
}

func (p *pool) add(seed maphash.Seed, o *original) {
	if id := idOf(o.before); id.Type != 0 {
		addTo(&p.byID, hash(seed, id), o)
	} else {
		p.unread = append(p.unread, o)
	}
	addTo(&p.byContent, hash(seed, o.before), o)
}

// addAll adds the wanted documents nested in s, apart from those that the Go type writes just as they are stored.
func (p *pool) addAll(seed maphash.Seed, s source, path []step, wanted func(before bson.RawValue) bool) {
	for name, child := range s.children() {
		if !isContainer(child.before) || child.stored.Equal(child.before) {
			continue
		}
		inner := append(path, stepInto(s.stored.Type, s.shape, name))
		if child.holds(bson.TypeEmbeddedDocument) && wanted(child.before) {
			p.add(seed, &original{source: child, path: slices.Clone(inner)})
		}
		if hasContainers(child.before) {
			p.addAll(seed, child, inner, wanted)
		}
	}
}

func hasContainers(container bson.RawValue) bool {
	for _, value := range Members(container.Value) {
		if isContainer(value) {
			return true
		}
	}
	return false
}

// find returns the documents with the content of doc, or else with its id, or nil.
func (p *pool) find(seed maphash.Seed, doc bson.RawValue) *bucket {
	if b := p.byContent[hash(seed, doc)]; b != nil && same(b.originals[0].before, doc) {
		return b
	}
	id := idOf(doc)
	b := p.byID[hash(seed, id)]
	if id.Type == 0 || b == nil || !same(idOf(b.originals[0].before), id) {
		return nil
	}
	// Line 2 and payment 2 are different things, so a numeric id needs more in common.
	if !isText(id) && !hasSameMembers(b.originals[0].before, doc) {
		return nil
	}
	return b
}

// hasSameMembers reports whether one document has all the members of the other.
func hasSameMembers(a, b bson.RawValue) bool {
	other, common := newIndex(b.Value), 0
	for name := range Members(a.Value) {
		if other.get(name).Type != 0 {
			common++
		}
	}
	return common == min(count(a.Value), count(b.Value))
}

// findByText returns the documents without an id whose text is that of doc, or nil.
func (p *pool) findByText(doc bson.RawValue) *bucket {
	for _, o := range p.unread {
		if text := textOf(o.leaves()); len(text) > 0 {
			addTo(&p.byText, signature(text), o)
		}
	}
	if p.unread = nil; p.byText == nil {
		return nil
	}
	b := p.byText[signature(textOf(leavesOf(doc, bson.RawValue{})))]
	if b == nil || !hasSameMembers(b.originals[0].before, doc) {
		return nil
	}
	// Text that the neighbours have too, such as a currency, identifies nothing.
	if o := b.originals[0]; o.list != nil && !o.list.identity().byText {
		return nil
	}
	return b
}

func signature(leaves []leaf) string {
	var text strings.Builder
	for _, l := range leaves {
		text.WriteString(l.path + "\x00\x00" + l.value)
	}
	return text.String()
}
