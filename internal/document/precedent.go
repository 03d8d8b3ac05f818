package document

import (
	"bytes"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// step is one level of the way to a value.
type step struct {
	name []byte
	// any is set for an element of a list or an entry of a typed map, whose neighbours are of its kind.
	any bool
}

func stepInto(container bson.Type, shape *Shape, name []byte) step {
	return step{name, container == bson.TypeArray || shape.isKey(name) && shape.Elem != nil}
}

// pattern is equal for the paths of values that are neighbours, such as lines.0.price and lines.7.price.
func pattern(path []step) string {
	var text strings.Builder
	for _, s := range path {
		if !s.any {
			text.Write(s.name)
		}
		text.WriteByte(0)
	}
	return text.String()
}

// precedents finds the BSON type for a value that replaces no stored value.
// Each index is built when it is first needed.
type precedents struct {
	root source
	// neighbours has some of the stored values of each pattern.
	neighbours map[string][]source
	// retyped has the values that their Go type writes as another BSON type.
	retyped map[retypedKey]source
	indexed bool
}

type retypedKey struct {
	shape *Shape
	// value is empty for a custom type, all of whose values are stored alike.
	value string
}

// of returns the stored value whose type a new value should take, or the zero source.
func (p *precedents) of(path []step, last step, shape *Shape, value bson.RawValue) source {
	var neighbours []source
	if len(path) > 0 || last.any {
		neighbours = p.neighboursOf(append(path, last))
	}
	if len(neighbours) > 0 && !slices.ContainsFunc(neighbours, func(s source) bool { return s.stored.Type != neighbours[0].stored.Type }) {
		return neighbours[0]
	}
	if key, ok := keyOf(shape, value); ok {
		if !p.indexed {
			p.indexed = true
			p.index(p.root)
		}
		if found, ok := p.retyped[key]; ok {
			return found
		}
	}
	// The neighbours disagree, so any type that one of them has will do.
	if len(neighbours) == 0 || slices.ContainsFunc(neighbours, func(s source) bool { return s.stored.Type == value.Type }) {
		return source{}
	}
	return neighbours[len(neighbours)-1]
}

func (p *precedents) neighboursOf(path []step) []source {
	key := pattern(path)
	found, known := p.neighbours[key]
	if !known {
		if p.neighbours == nil {
			p.neighbours = map[string][]source{}
		}
		found = appendNeighbours(nil, p.root, path)
		p.neighbours[key] = found
	}
	return found
}

// maxNeighbours is how many stored values are looked at to learn the type of a new one.
const maxNeighbours = 16

func appendNeighbours(found []source, s source, path []step) []source {
	if len(path) == 0 && !Absent(s.stored) {
		return append(found, s)
	}
	for name, child := range s.children() {
		if path[0].any && !s.shape.declares(name) || bytes.Equal(name, path[0].name) {
			if found = appendNeighbours(found, child, path[1:]); !path[0].any || len(found) == maxNeighbours {
				break
			}
		}
	}
	return found
}

func (p *precedents) index(s source) {
	if s.stored.Equal(s.before) {
		return
	}
	if key, ok := keyOf(s.shape, s.before); ok && !Absent(s.stored) {
		if p.retyped == nil {
			p.retyped = map[retypedKey]source{}
		}
		p.retyped[key] = s
	}
	for _, child := range s.children() {
		p.index(child)
	}
}

// keyOf accepts the values of custom types, and those that are too long to be
// equal by chance: an id or a date that turns up in a new place was moved there.
func keyOf(shape *Shape, value bson.RawValue) (retypedKey, bool) {
	const shortest, longest = 12, 48
	if shape != nil && shape.Custom && !Absent(value) && !isDocument(value) {
		return retypedKey{shape: shape}, true
	}
	if size := len(value.Value); !isText(value) || size < shortest || size > longest || value.Type == bson.TypeString && size < 2*shortest {
		return retypedKey{}, false
	}
	return retypedKey{shape, string(value.Value)}, true
}
