package operation

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/manifest"
)

// form moves an entity between its view and a Go type that may know only part of it.
type form[E any] struct {
	entity *manifest.Entity
	codec  codec.Codec[E]
	// Where the manifest uses a field's json name and its bson tag gives another.
	toDeclared, toStored map[string]string
	system               []codec.Field
}

func newForm[E any](c *Component, operation string) *form[E] {
	f := &form[E]{entity: c.manifest.Entity, toDeclared: map[string]string{}, toStored: map[string]string{}}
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
		} else if f.entity.Schema.Property(field.Name) == nil && f.entity.Schema.Property(field.JSONName) != nil {
			f.toDeclared[field.Name], f.toStored[field.JSONName] = field.JSONName, field.Name
		}
	}
	c.report(operation, checkNames("entity", f.entity.Schema, f.codec.Fields()))
	return f
}

// opened is an entity in a handler's hands.
type opened[E any] struct {
	entity E
	state  *commit.State
	// view is the entity as stored, and before is as much of it as E shows.
	view, before bson.Raw
}

func (f *form[E]) read(state *commit.State, view bson.Raw, entity *E) error {
	if state.Doc == nil {
		view = renamed(view, f.toStored)
	}
	if err := f.codec.Decode(document.Value(view), entity); err != nil {
		return invalidEntity(state.ID, err)
	}
	return nil
}

func (f *form[E]) open(state *commit.State, view bson.Raw) (o *opened[E], err error) {
	o = &opened[E]{state: state, view: view}
	if state.Doc == nil {
		o.view = renamed(view, f.toStored)
	}
	if err := f.read(state, view, &o.entity); err != nil {
		return nil, err
	}
	if o.before, err = f.encode(&o.entity); err != nil {
		return nil, invalidEntity(state.ID, err)
	}
	return o, nil
}

func (f *form[E]) encode(entity *E) (bson.Raw, error) {
	value, err := f.codec.Encode(entity)
	if err == nil && value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeNull {
		err = fmt.Errorf("it encodes as a BSON %s, not a document", value.Type)
	}
	return value.Value, err
}

// close returns the checked view of what the handler left.
func (f *form[E]) close(o *opened[E]) (bson.Raw, error) {
	after, err := f.encode(&o.entity)
	if err != nil {
		return nil, invalidEntity(o.state.ID, err)
	}
	if id := idIn(after); id != "" && id != o.state.ID {
		return nil, invalidEntity(o.state.ID, errors.New("a handler cannot change the id; to choose ids, declare the entity `associated`"))
	}
	view := f.withZeros(document.Merge(o.view, o.before, after), after, o.state.Doc == nil)
	if view, err = f.check(view, f.entity.Schema.Check); err != nil {
		return nil, invalidEntity(o.state.ID, err)
	}
	return view, nil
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

// check drops the nulls that stand for Go's nil, and applies a check under the manifest's names.
func (f *form[E]) check(view bson.Raw, check func(bson.RawValue) error) (bson.Raw, error) {
	declared := f.entity.Schema.Tidy(document.Value(renamed(view, f.toDeclared)))
	return renamed(declared.Value, f.toStored), check(declared)
}

// inReplies makes each entity inside a reply show what the call commits.
func (f *form[E]) inReplies(changes []commit.Change) codec.Rewrite {
	isStruct := reflect.TypeFor[E]().Kind() == reflect.Struct
	var byID map[string]*commit.State
	return codec.Rewrite{Type: reflect.TypeFor[E](), Document: func(doc bson.Raw) bson.Raw {
		if byID == nil {
			byID = make(map[string]*commit.State, len(changes))
			for _, change := range changes {
				byID[change.After.ID] = change.After
			}
		}
		state := byID[idIn(doc)]
		if idIn(doc) == "" && isStruct && len(changes) == 1 {
			state = changes[0].After
		}
		if state == nil {
			return slices.Clone(doc)
		}
		committed := document.New(0)
		for name, value := range document.Members(viewOf(state.Doc)) {
			shown := !isStruct || string(name) == "id" || string(name) == commit.VersionField ||
				slices.ContainsFunc(f.system, func(field codec.Field) bool { return field.Name == string(name) })
			if shown && isSystem(string(name)) {
				committed.Copy(name, value)
			}
		}
		return document.Overlay(renamed(doc, map[string]string{"_id": "id"}), committed.Done())
	}}
}

func idIn(doc bson.Raw) string {
	id, ok := document.Get(doc, "id").StringValueOK()
	if !ok {
		id, _ = document.Get(doc, "_id").StringValueOK()
	}
	return id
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
