package codec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

var errNameTaken = errors.New("two fields have this name, so one would be lost")

type field struct {
	Field
	index []int
	omit  func(reflect.Value, Keep) bool
}

// structure converts one struct type, with its embedded structs flattened.
type structure struct {
	fields []field
	byName map[string]*field
	// byAlias has the other names that a field is read from where its own is missing.
	byAlias map[string]*field
	foreign bool
	embeds  []reflect.Type
	// rest is the map tagged `bson:",inline"`, which takes the members that no field does.
	rest      dictionary
	restIndex []int
}

func (c compiler) structure(p *plan, t reflect.Type) error {
	s := &structure{byName: map[string]*field{}, byAlias: map[string]*field{}, foreign: c.plans.foreign}
	p.encode, p.decode = s.encode, s.decode
	if err := c.collect(s, t, nil); err != nil {
		return err
	}
	for i := range s.fields {
		f := &s.fields[i]
		if s.byName[f.Name] != nil {
			return at(f.Name, errNameTaken)
		}
		s.byName[f.Name], p.fields = f, append(p.fields, f.Field)
		if s.foreign {
			s.byAlias[strings.ToLower(f.JSONName)] = f
		}
	}
	if id := s.byName["_id"]; id != nil {
		s.byAlias["id"] = id // outside its collection an entity has id
	}
	p.embeds = s.embeds
	return nil
}

func (c compiler) collect(s *structure, t reflect.Type, prefix []int) error {
	if len(prefix) > MaxDepth {
		return errTooDeep
	}
	for f := range t.Fields() {
		if err := c.add(s, f, slices.Concat(prefix, f.Index)); err != nil {
			return at(f.Name, err)
		}
	}
	return nil
}

func (c compiler) add(s *structure, f reflect.StructField, index []int) (err error) {
	tag := readTag(f, c.plans.Purpose)
	base := f.Type
	if base.Kind() == reflect.Pointer {
		base = base.Elem()
	}
	flattened := tag.has("inline") || f.Anonymous && tag.name == "" && !marshals(base)
	switch {
	case tag.skipped, base == reflect.TypeFor[sync.Mutex](), base == reflect.TypeFor[sync.RWMutex]():
		return nil
	case flattened && base.Kind() == reflect.Struct && (f.IsExported() || f.Anonymous && base == f.Type):
		s.embeds = append(s.embeds, base)
		return c.collect(s, base, index)
	case !f.IsExported() && (f.Name == "_" || f.Type.Size() == 0 || c.plans.Purpose == Inspection):
		return nil
	case !f.IsExported():
		return errors.New("it is unexported and would come back empty; export it, tag it `json:\"-\"`, or give its struct a marshaler")
	case tag.has("inline") && f.Type.Kind() == reflect.Map && s.restIndex == nil:
		s.restIndex = index
		s.rest, err = c.entries(f.Type)
		return err
	}
	name := cmp.Or(tag.name, strings.ToLower(f.Name))
	added := field{Field: Field{Name: name, JSONName: cmp.Or(tag.jsonName, name), Type: f.Type}, index: index, omit: tag.omission(f.Type)}
	if added.plan, err = c.compile(f.Type); tag.has("string") && c.plans.Purpose == Inspection {
		added.plan = quoted(added.plan)
	}
	s.fields = append(s.fields, added)
	return err
}

func (s *structure) encode(w *writer, v reflect.Value) (bson.Type, error) {
	return w.nested(bson.TypeEmbeddedDocument, func() error {
		for i := range s.fields {
			f := &s.fields[i]
			value, nilEmbedded := v.FieldByIndexErr(f.index)
			if nilEmbedded != nil || f.omit != nil && f.omit(value, w.keep) {
				continue
			}
			if err := w.element(f.Name, f.plan, value); err != nil {
				return err
			}
		}
		if s.restIndex != nil {
			if rest, nilEmbedded := v.FieldByIndexErr(s.restIndex); nilEmbedded == nil {
				return s.rest.write(w, rest, s.byName)
			}
		}
		return nil
	})
}

func (s *structure) decode(value bson.RawValue, target reflect.Value) error {
	if value.Type != bson.TypeEmbeddedDocument {
		return mismatch(value, target)
	}
	var rest reflect.Value
	for name, member := range document.Members(value.Value) {
		f := s.byName[string(name)]
		if f == nil && len(s.byAlias) > 0 {
			f = s.aliased(name, value.Value)
		}
		if f != nil {
			if err := f.plan.read(member, reach(target, f.index)); err != nil {
				return at(f.Name, err)
			}
			continue
		}
		if s.restIndex == nil {
			continue
		}
		if !rest.IsValid() {
			rest = reach(target, s.restIndex)
			rest.Set(reflect.MakeMap(rest.Type()))
		}
		if err := s.rest.read(string(name), member, rest); err != nil {
			return err
		}
	}
	return nil
}

func (s *structure) aliased(name, doc []byte) *field {
	if s.foreign {
		name = bytes.ToLower(name)
	}
	if f := s.byAlias[string(name)]; f != nil && document.Get(doc, f.Name).Type == 0 {
		return f
	}
	return nil
}

// reach finds a field for writing. Embedded pointers on the way are replaced by
// copies, since the caller may share them.
func reach(v reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		if v.Kind() == reflect.Pointer {
			fresh := reflect.New(v.Type().Elem())
			if !v.IsNil() {
				fresh.Elem().Set(v.Elem())
			}
			v.Set(fresh)
			v = fresh.Elem()
		}
		v = v.Field(i)
	}
	return v
}

// quoted shows a number or a boolean as the text that `json:",string"` makes of it.
func quoted(inner *plan) *plan {
	return &plan{
		encode: func(w *writer, v reflect.Value) (bson.Type, error) {
			if held := reflect.Indirect(v); held.CanInt() || held.CanUint() || held.CanFloat() || held.Kind() == reflect.Bool {
				return w.text(fmt.Sprint(held)), nil
			}
			return w.value(inner, v)
		},
		decode: func(value bson.RawValue, target reflect.Value) error {
			if text, ok := value.StringValueOK(); ok {
				if unquoted, err := FromJSON([]byte(text)); err == nil && inner.read(unquoted, target) == nil {
					return nil
				}
			}
			return inner.read(value, target)
		},
	}
}
