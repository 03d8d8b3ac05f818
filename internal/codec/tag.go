package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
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
func (t tag) omission(of reflect.Type) func(reflect.Value, Keep) bool {
	empty := t.has("omitempty")
	// As in the driver, omitempty takes a struct only if it says that it can be zero.
	zero := t.has("omitzero") || empty && t.fromBSON && reflect.PointerTo(of).Implements(reflect.TypeFor[bson.Zeroer]())
	if !empty && !zero {
		return nil
	}
	return func(v reflect.Value, keep Keep) bool {
		switch v.Kind() {
		case reflect.Slice, reflect.Map:
			return v.IsNil() || empty && keep < KeepEmpty && v.Len() == 0
		case reflect.Pointer, reflect.Interface:
			return v.IsNil()
		case reflect.Struct:
			return zero && keep < KeepZero && v.IsZero()
		case reflect.Array:
			return (zero || t.fromBSON) && keep < KeepZero && v.IsZero()
		}
		return keep < KeepZero && v.IsZero()
	}
}
