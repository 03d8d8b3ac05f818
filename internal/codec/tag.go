package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// tag is what a field's json and bson tags say between them.
type tag struct {
	name, jsonName string
	options        []string
	skipped        bool
	fromBSON       bool
}

func readTag(f reflect.StructField, purpose Purpose) tag {
	jsonTag, bsonTag := f.Tag.Get("json"), f.Tag.Get("bson")
	first, second := bsonTag, jsonTag
	if purpose == Inspection {
		first, second = jsonTag, bsonTag
	}
	ruling := cmp.Or(first, second)
	parts := strings.Split(ruling, ",")
	return tag{
		name:     cmp.Or(parts[0], nameIn(second)),
		jsonName: nameIn(jsonTag),
		options:  parts[1:],
		skipped:  ruling == "-",
		fromBSON: ruling == bsonTag,
	}
}

func nameIn(tag string) string {
	if tag == "-" {
		return ""
	}
	name, _, _ := strings.Cut(tag, ",")
	return name
}

func (t tag) has(option string) bool { return slices.Contains(t.options, option) }

// omission returns the test for leaving the field out, or nil.
func (t tag) omission() func(reflect.Value) bool {
	empty := t.has("omitempty")
	zero := t.has("omitzero") || empty && t.fromBSON
	if !empty && !zero {
		return nil
	}
	return func(v reflect.Value) bool {
		switch v.Kind() {
		case reflect.Slice, reflect.Map:
			return v.IsNil() || empty && v.Len() == 0
		case reflect.Struct, reflect.Array:
			return zero && v.IsZero()
		}
		return v.IsZero()
	}
}
