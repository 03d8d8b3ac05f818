package operation

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/manifest"
)

// form moves an entity between its view and a Go type that may know only part of it.
type form[E any] struct {
	entity *manifest.Entity
	codec  codec.Codec[E]
	layout
	names
	system []codec.Field
	// blank has the values that a new entity starts with, under their stored names.
	blank bson.Raw
}

// names maps the fields where the manifest uses the json name and the bson tag gives another.
type names struct{ toDeclared, toStored map[string]string }

func namesOf(entity *manifest.Entity, fields []codec.Field) names {
	n := names{map[string]string{}, map[string]string{}}
	for _, field := range fields {
		if entity != nil && !isSystem(field.Name) && entity.Schema.Property(field.Name) == nil && entity.Schema.Property(field.JSONName) != nil {
			n.toDeclared[field.Name], n.toStored[field.JSONName] = field.JSONName, field.Name
		}
	}
	return n
}

func newForm[E any](c *Component, operation string) *form[E] {
	f := &form[E]{entity: c.manifest.Entity, layout: layoutOf(c.manifest.Entity, codec.ShapeOf[E](codec.OwnNames))}
	var err error
	if f.codec, err = codec.For[E](&c.stored); err != nil || f.entity == nil {
		c.report(operation, err)
		return f
	}
	if kind := reflect.TypeFor[E]().Kind(); kind != reflect.Struct && kind != reflect.Map {
		c.report(operation, fmt.Errorf("an entity's type must be a struct or a map, not %s", reflect.TypeFor[E]()))
	}
	for _, field := range f.codec.Fields() {
		if isSystem(field.Name) {
			f.system = append(f.system, field)
		}
	}
	f.names = namesOf(f.entity, f.codec.Fields())
	f.blank = renamed(c.blankView(""), f.toStored)
	c.report(operation, checkNames("entity", f.entity.Schema, f.codec.Fields()))
	return f
}

// opened is an entity in a handler's hands.
type opened[E any] struct {
	entity E
	state  *entryState
	// view is the entity as stored, and before is as much of it as E shows.
	view, before bson.Raw
	// after is what the handler left, and committed is the state made of it.
	after     bson.Raw
	committed *entryState
}

// read decodes a view, and returns it under the names that E has for its fields.
func (f *form[E]) read(state *entryState, view bson.Raw, entity *E) (bson.Raw, error) {
	if state.Doc == nil {
		view = renamed(view, f.toStored)
	}
	view, err := f.show(state, view)
	if err != nil {
		return nil, err
	}
	if err := f.codec.Decode(document.Value(view), entity); err != nil {
		return nil, invalidEntity(state.ID, err)
	}
	return view, nil
}

func (f *form[E]) open(state *entryState, view bson.Raw) (o *opened[E], err error) {
	o = &opened[E]{state: state}
	if o.view, err = f.read(state, view, &o.entity); err != nil {
		return nil, err
	}
	if o.before, err = f.encode(&o.entity, codec.KeepNothing, o.view); err != nil {
		return nil, invalidEntity(state.ID, err)
	}
	if state.Doc == nil {
		o.view = withGoNumbers(o.view, o.before)
	}
	return o, nil
}

func (f *form[E]) encode(entity *E, keep codec.Keep, view bson.Raw) (bson.Raw, error) {
	value, err := f.codec.EncodeEntity(entity, keep, view)
	if err == nil && value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeNull {
		err = fmt.Errorf("it encodes as a BSON %s, not a document", value.Type)
	}
	return value.Value, err
}

// close returns the checked view of what the handler left.
func (f *form[E]) close(o *opened[E]) (view bson.Raw, err error) {
	if o.after, err = f.encode(&o.entity, codec.KeepNothing, o.view); err != nil {
		return nil, invalidEntity(o.state.ID, err)
	}
	// A UUID type spells the id its own way.
	if id := f.idIn(o.after); id != "" && id != o.state.ID && id != f.idIn(o.before) {
		return nil, invalidEntity(o.state.ID, errors.New("a handler cannot change the id; to choose ids, declare the entity `associated`"))
	}
	view, err = f.merge(o, o.before, o.after)
	if err == nil && !f.dropsBlank(o.view, view) {
		return view, nil
	}
	// omitempty may have removed a field that the handler brought to zero, and
	// that is required, or whose absence a reader would take for its starting value.
	var was E
	if f.codec.Decode(document.Value(o.view), &was) == nil {
		before, beforeErr := f.encode(&was, codec.KeepZero, o.view)
		after, afterErr := f.encode(&o.entity, codec.KeepZero, o.view)
		if view, zeroErr := f.merge(o, before, after); cmp.Or(beforeErr, afterErr, zeroErr) == nil {
			return view, nil
		}
	}
	if err != nil {
		return nil, invalidEntity(o.state.ID, err)
	}
	return view, nil
}

func (f *form[E]) dropsBlank(stored, view bson.Raw) bool {
	for name := range document.Members(f.blank) {
		if !isSystem(string(name)) && document.Get(view, string(name)).Type == 0 && document.Get(stored, string(name)).Type != 0 {
			return true
		}
	}
	return false
}

func (f *form[E]) merge(o *opened[E], before, after bson.Raw) (bson.Raw, error) {
	view, err := document.Merge(o.view, before, after, f.shape)
	if err != nil {
		return nil, err
	}
	return f.check(o.view, f.withZeros(view, o.after, o.state.Doc == nil), f.entity.Schema.Check)
}

// withZeros adds the zero values that the handler left alone, to a new entity or
// where they are required, if the schema takes them. Elsewhere a Go zero is no
// reason to store a field that was not there.
func (f *form[E]) withZeros(view, after bson.Raw, fresh bool) bson.Raw {
	if !fresh && len(f.entity.Required) == 0 {
		return view
	}
	var zeros *document.Builder
	for key, value := range document.Changes(view, after) {
		name := string(key)
		if declared, ok := f.toDeclared[name]; ok {
			name = declared
		}
		required := slices.Contains(f.entity.Required, name)
		if value.Type == 0 || isSystem(name) || !required && (!fresh || value.Type == bson.TypeNull) || document.Get(view, string(key)).Type != 0 {
			continue
		}
		if property := f.entity.Schema.Property(name); required || property.Check(property.Tidy(value)) == nil {
			if zeros == nil {
				zeros = document.New(0)
			}
			zeros.Copy(key, value)
		}
	}
	if zeros == nil {
		return view
	}
	return document.Overlay(view, zeros.Done())
}

// check drops the nulls that stand for Go's nil, and applies a check under the
// manifest's names. The nulls that were stored already are passed over, and stay.
func (f *form[E]) check(stored, view bson.Raw, check func(bson.RawValue) error) (bson.Raw, error) {
	declared := f.tidy(view)
	tidied := renamed(declared.Value, f.toStored)
	if !bytes.Equal(tidied, view) {
		var err error
		if tidied, err = document.Restore(stored, renamed(f.tidy(stored).Value, f.toStored), tidied); err != nil {
			return nil, err
		}
	}
	return tidied, check(declared)
}

func (f *form[E]) tidy(view bson.Raw) bson.RawValue {
	return f.entity.Schema.Tidy(document.Value(renamed(view, f.toDeclared)))
}

func renamed(doc bson.Raw, names map[string]string) bson.Raw {
	if len(names) == 0 {
		return doc
	}
	out := document.New(len(doc))
	for name, value := range document.Members(doc) {
		if other, ok := names[string(name)]; ok {
			name = []byte(other)
		}
		out.Copy(name, value)
	}
	return out.Done()
}
