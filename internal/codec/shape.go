package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// Naming is a set of rules that give a struct's fields their stored names.
type Naming int

const (
	// OwnNames are this package's: the bson tag, then the json tag, with embedded structs flattened.
	OwnNames Naming = iota
	// DriverNames are the MongoDB driver's: the bson tag, with embedded structs nested unless they are inline.
	DriverNames
	// DriverJSONNames are the driver's when it is told to use json tags too.
	DriverJSONNames
)

// ShapeOf describes how T is stored under a naming.
func ShapeOf[T any](naming Naming) *document.Shape {
	s := shaper{naming: naming, shapes: map[reflect.Type]*document.Shape{}}
	return s.of(reflect.TypeFor[T]())
}

type shaper struct {
	naming Naming
	shapes map[reflect.Type]*document.Shape
}

func (s shaper) of(t reflect.Type) *document.Shape {
	for depth := 0; t.Kind() == reflect.Pointer && depth < MaxDepth; depth++ {
		t = t.Elem()
	}
	builtIn := t == reflect.TypeFor[time.Time]() || t.PkgPath() == reflect.TypeFor[bson.D]().PkgPath()
	custom := !builtIn && (isByteArray(t) || s.marshals(t))
	if t.Kind() == reflect.String && !custom {
		t = reflect.TypeFor[string]() // a value may move between string types
	}
	if shape, started := s.shapes[t]; started || t.Kind() == reflect.Interface {
		return shape
	}
	// A recursive type finds Static still false, which only costs time.
	shape := &document.Shape{Custom: custom}
	s.shapes[t] = shape
	switch kind := t.Kind(); {
	case custom:
		shape.Static = true
	case kind == reflect.Map:
		shape.Map, shape.Elem = true, s.of(t.Elem())
	case builtIn:
		shape.Static = kind != reflect.Slice
	case kind == reflect.Slice || kind == reflect.Array:
		shape.Elem = s.of(t.Elem())
		shape.Static = shape.Elem != nil && shape.Elem.Static
	case kind == reflect.Struct:
		shape.Fields, shape.Aliases, shape.Lowercase = map[string]*document.Shape{}, map[string]document.Alias{}, s.naming != OwnNames
		s.addFields(shape, t, 0)
		static := !shape.Map
		for _, field := range shape.Fields {
			static = static && field != nil && field.Static
		}
		shape.Static = static
	default:
		shape.Static = true
	}
	return shape
}

func (s shaper) marshals(t reflect.Type) bool {
	if s.naming == OwnNames {
		return marshals(t)
	}
	// A struct with nothing exported can only be written by a codec in the driver's registry.
	opaque := t.Kind() == reflect.Struct && t.NumField() > 0 && !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
	return opaque || has[bson.ValueMarshaler](t) || has[bson.Marshaler](t)
}

// addFields adds the fields of t to a struct that is t or embeds it, and returns their names and aliases.
func (s shaper) addFields(shape *document.Shape, t reflect.Type, depth int) (names []string) {
	for f := range t.Fields() {
		tag, base := s.tagOf(f), f.Type
		if base.Kind() == reflect.Pointer {
			base = base.Elem()
		}
		// A name in a bson tag is the author's own word on how the field is stored.
		stated := nameIn(f.Tag.Get("bson")) != ""
		embedded := f.Anonymous && base.Kind() == reflect.Struct && !s.marshals(base)
		switch {
		case tag.skipped || !f.IsExported() && !embedded || depth > MaxDepth:
		case tag.has("inline") && base.Kind() == reflect.Map:
			shape.Map, shape.Elem = true, s.of(base.Elem())
		case base.Kind() == reflect.Struct && (tag.has("inline") || embedded && tag.name == "" && s.naming == OwnNames):
			inner := s.addFields(shape, base, depth+1)
			if names = append(names, inner...); !tag.has("inline") && len(inner) > 0 {
				shape.Aliases[strings.ToLower(f.Name)] = document.Alias{Field: f.Name, Nested: inner}
			}
		default:
			name := cmp.Or(tag.name, strings.ToLower(f.Name))
			field := s.of(f.Type)
			shape.Fields[name], names = field, append(names, name)
			alias := document.Alias{Field: f.Name, Name: name}
			if !stated {
				for _, other := range []string{name, f.Name, cmp.Or(nameIn(f.Tag.Get("json")), name)} {
					shape.Aliases[strings.ToLower(other)] = alias
				}
			} else if shape.Lowercase && name == strings.ToLower(name) {
				shape.Aliases[name] = alias
			}
			if embedded && !stated && tag.name == "" {
				addInlineAliases(shape, field, alias)
			}
		}
	}
	return names
}

// addInlineAliases notes that another program may have stored the fields of an embedded struct beside the others.
func addInlineAliases(shape, embedded *document.Shape, alias document.Alias) {
	alias.Inline = true
	add := func(name string) {
		if _, taken := shape.Aliases[name]; !taken && name != "_id" {
			shape.Aliases[name] = alias
		}
	}
	for name := range embedded.Fields {
		add(strings.ToLower(name))
	}
	for name := range embedded.Aliases {
		add(name)
	}
}

func (s shaper) tagOf(f reflect.StructField) tag {
	if _, tagged := f.Tag.Lookup("bson"); s.naming == DriverNames || s.naming == DriverJSONNames && tagged {
		f.Tag = reflect.StructTag(`bson:"` + f.Tag.Get("bson") + `"`)
	}
	return readTag(f, Storage)
}
