package document

import (
	"bytes"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Shape describes a Go type as far as [Merge] and [Shape.CheckNames] need it.
// Equal types share one Shape. Nil stands for a type that may hold anything.
type Shape struct {
	// Fields has the fields of a struct, by their stored names.
	Fields map[string]*Shape
	// Elem is the type of the elements of a list, or of the values of a map.
	Elem *Shape
	// Map is set for a map, and for a struct with an inline map: every member is known.
	Map bool
	// Static is set if the type has no interface and no map at any depth, so
	// that it always writes the same BSON types in the same order.
	Static bool
	// Custom is set for a type with a representation of its own, such as a decimal or a UUID.
	Custom bool

	// Aliases has the other names under which a program may have stored a
	// field, in lower case, and the field that each stands for.
	Aliases map[string]Alias
	// Lowercase is set if the decoder reads a member into the field that has its name in lower case, as the driver does.
	Lowercase bool
}

// Alias is another way to store a field.
type Alias struct {
	// Field is the Go name, and Name is the stored name that the type expects.
	Field, Name string
	// Inline is set if the type expects the field inside an embedded struct, stored under Name.
	Inline bool
	// Nested is set for an embedded struct whose fields the type expects beside its own. It has their names.
	Nested []string
}

// inside returns the shape of a member or an element.
func (s *Shape) inside(name []byte) *Shape {
	if s == nil {
		return nil
	}
	if field, declared := s.Fields[string(name)]; declared {
		return field
	}
	return s.Elem
}

func (s *Shape) declares(name []byte) bool {
	if s == nil {
		return false
	}
	_, declared := s.Fields[string(name)]
	return declared
}

// isKey reports whether name is the key of a map's entry rather than a field.
func (s *Shape) isKey(name []byte) bool { return s != nil && s.Map && !s.declares(name) }

// readAs returns the name of the field that a stored member is decoded into.
func (s *Shape) readAs(name []byte) []byte {
	if s == nil || !s.Lowercase || s.declares(name) {
		return name
	}
	var buffer [64]byte
	if lower := appendLower(buffer[:0], name); s.declares(lower) {
		return bytes.Clone(lower)
	}
	return name
}

// seenIn returns the name that the Go type has for a stored member, and its value in what the type wrote.
func (s *Shape) seenIn(before *index, name []byte) ([]byte, bson.RawValue) {
	value := before.get(name)
	if value.Type == 0 {
		if field := s.readAs(name); !bytes.Equal(field, name) {
			return field, before.get(field)
		}
	}
	return name, value
}

func appendLower(dst, name []byte) []byte {
	for _, c := range name {
		if c >= 0x80 {
			return append(dst[:0], bytes.ToLower(name)...)
		}
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// CheckNames refuses a document that holds one of the type's fields under
// another name than the type expects. The handler would see a zero there, and
// its change would be stored beside the real value.
func (s *Shape) CheckNames(doc []byte) error {
	if path, problem := s.misnamed(Value(doc)); problem != "" {
		return fmt.Errorf("field %.200q: %s", strings.TrimSuffix(path, "."), problem)
	}
	return nil
}

func (s *Shape) misnamed(container bson.RawValue) (path, problem string) {
	if s == nil || s.Fields == nil && (s.Elem == nil || s.Elem.Fields == nil && s.Elem.Elem == nil) {
		return "", ""
	}
	for name, value := range Members(container.Value) {
		if s.Fields != nil && !s.declares(name) {
			problem = s.aliased(container.Value, name, value)
		}
		if problem == "" && isContainer(value) {
			path, problem = s.inside(s.readAs(name)).misnamed(value)
		}
		if problem != "" {
			return string(name) + "." + path, problem
		}
	}
	return "", ""
}

// aliased says what is wrong with a member that no field is named after, if anything.
func (s *Shape) aliased(doc, name []byte, value bson.RawValue) string {
	var buffer [64]byte
	alias, found := s.Aliases[string(appendLower(buffer[:0], name))]
	if !found {
		return ""
	}
	missing := func(name string) bool { return Get(doc, name).Type == 0 }
	switch read := string(s.readAs(name)) == alias.Name; {
	case read && !missing(alias.Name):
		return fmt.Sprintf("it is also stored as %q, and the Go field %s would read either; remove one from the document", alias.Name, alias.Field)
	case read || Absent(value):
	case alias.Nested != nil && value.Type == bson.TypeEmbeddedDocument:
		for inner := range Members(value.Value) {
			for _, expected := range alias.Nested {
				if strings.EqualFold(expected, string(inner)) && missing(expected) {
					return fmt.Sprintf("it holds the fields of the embedded %s, which the Go type expects beside its own; "+
						"tag the embedded struct `bson:%q`, or `bson:\",inline\"` if this is something else", alias.Field, string(name))
				}
			}
		}
	case alias.Nested != nil || !missing(alias.Name):
	case alias.Inline:
		return fmt.Sprintf("the Go type expects it inside %q; tag the embedded %s `bson:\",inline\"`, or `bson:%[1]q` if this is something else", alias.Name, alias.Field)
	default:
		return fmt.Sprintf("the Go field %s expects the name %q; tag it `bson:%q`, or `bson:%[2]q` if this is something else", alias.Field, alias.Name, string(name))
	}
	return ""
}
