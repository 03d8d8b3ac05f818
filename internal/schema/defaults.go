package schema

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// MaxDefaultSize bounds a default, in bytes, once the defaults inside it are filled in.
const MaxDefaultSize = 1 << 20

// memberDefault is what an absent member gets.
type memberDefault struct {
	name   string
	schema *Schema
	json   any
	bson   bson.RawValue
}

// settleDefaults fills in the defaults inside each default ahead of time, so that no call has to.
func settleDefaults(schemas []*Schema) error {
	for _, s := range schemas {
		s.listDefaults()
	}
	settled := map[*memberDefault]bool{}
	var failure error
	var settle func(*memberDefault) any
	settle = func(d *memberDefault) any {
		done, started := settled[d]
		if started && !done && failure == nil {
			failure = fmt.Errorf("the default of %q contains itself; remove it", d.name)
		}
		if !started && failure == nil {
			settled[d] = false
			if d.json, _ = d.schema.withDefaults(d.json, settle); failure == nil {
				failure = d.encode()
			}
			settled[d] = true
		}
		return d.json
	}
	for _, s := range schemas {
		for i := range s.defaults {
			settle(&s.defaults[i])
		}
	}
	return failure
}

func (s *Schema) listDefaults() {
	for _, name := range slices.Sorted(maps.Keys(s.properties)) {
		property := s.properties[name]
		for _, part := range property.parts {
			if value := part.rules.Default; value != nil {
				s.defaults = append(s.defaults, memberDefault{name: name, schema: property, json: *value})
				break
			}
		}
	}
}

func (d *memberDefault) encode() (err error) {
	if d.bson, err = Encode(d.json); err != nil {
		return fmt.Errorf("the default of %q: %w", d.name, err)
	}
	if len(d.bson.Value) > MaxDefaultSize {
		return fmt.Errorf("the default of %q is larger than %d bytes", d.name, MaxDefaultSize)
	}
	if err := d.schema.validate(d.json, false); err != nil {
		return fmt.Errorf("the default of %q does not satisfy its own schema: %w", d.name, err)
	}
	return nil
}

// withDefaults gives absent members of a JSON value their defaults, and copies what it changes.
func (s *Schema) withDefaults(value any, valueOf func(*memberDefault) any) (filled any, changed bool) {
	var buffer [4]*Schema
	switch value := value.(type) {
	case []any:
		for i := range value {
			for _, inner := range appendInside(buffer[:0], s.parts, bson.TypeArray, nil, i) {
				if item, ok := inner.withDefaults(value[i], valueOf); ok {
					if !changed {
						value, changed = slices.Clone(value), true
					}
					value[i] = item
				}
			}
		}
		return value, changed
	case map[string]any:
		set := func(name string, member any) {
			if !changed {
				value, changed = maps.Clone(value), true
			}
			value[name] = member
		}
		for name := range value {
			for _, inner := range appendInside(buffer[:0], s.parts, bson.TypeEmbeddedDocument, []byte(name), 0) {
				if member, ok := inner.withDefaults(value[name], valueOf); ok {
					set(name, member)
				}
			}
		}
		for _, part := range s.parts {
			for i := range part.defaults {
				if _, present := value[part.defaults[i].name]; !present {
					set(part.defaults[i].name, valueOf(&part.defaults[i]))
				}
			}
		}
		return value, changed
	}
	return value, false
}

// Encode turns a JSON value into BSON, with members in the order of their names.
func Encode(value any) (bson.RawValue, error) {
	// The driver takes nil only inside a document.
	document, err := bson.Marshal(bson.D{{Key: "v", Value: ordered(value)}})
	if err != nil {
		return bson.RawValue{}, err
	}
	return bson.Raw(document).LookupErr("v")
}

func ordered(value any) any {
	switch value := value.(type) {
	case map[string]any:
		document := bson.D{}
		for _, name := range slices.Sorted(maps.Keys(value)) {
			document = append(document, bson.E{Key: name, Value: ordered(value[name])})
		}
		return document
	case []any:
		array := bson.A{}
		for _, item := range value {
			array = append(array, ordered(item))
		}
		return array
	case json.Number:
		if n, err := value.Int64(); err == nil && n == int64(int32(n)) {
			return int32(n)
		}
	}
	return value
}
