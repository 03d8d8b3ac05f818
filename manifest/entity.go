package manifest

import (
	"errors"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/schema"
)

// Entity declares a component's state.
type Entity struct {
	Storage    string   // "mongodb" unless the manifest names another
	Associated bool     // a miss by id gives a blank with that id
	Blank      bson.Raw // the starting values, as JSON would show them; always a document
	Required   []string
	Dates      map[string]string // top-level property to "date-time" or "epoch-millis"
	Schema     *schema.Schema    // allows undeclared fields, since those that are stored must survive
	Events     []string          // those of created, updated, deleted and sync that every change emits
}

var (
	entityKeys = []string{"properties", "required", "blank", "associated", "storage", "custom", "events"}
	// The runtime sets these on every entity.
	systemFields = []string{"id", "_id", "VERSION", "CREATED", "UPDATED", "DELETED"}
)

func (r *reader) entity(section field) *Entity {
	if section.empty() {
		return nil
	}
	r.refuseFormerSchema(section)
	keys := r.closed(section, entityKeys)
	e := &Entity{
		Storage:    r.storage(keys.get("storage")),
		Associated: r.boolean(keys.get("associated")),
		Required:   r.texts(keys.get("required")),
		Dates:      map[string]string{},
		Events:     r.entityEvents(keys.get("events")),
	}

	var names []string
	properties := map[string]any{}
	for _, f := range r.mapping(keys.get("properties")) {
		names = append(names, f.name)
		properties[f.name] = r.jsonOf(f)
	}
	document := map[string]any{"type": "object", "properties": properties}
	if len(e.Required) > 0 {
		var required []any
		for _, name := range e.Required {
			required = append(required, name)
		}
		document["required"] = required
	}
	if e.Schema = r.compile(section, document); e.Schema == nil {
		return e
	}
	for _, name := range names {
		if format := e.Schema.Property(name).DateFormat(); format != "" {
			e.Dates[name] = format
		}
	}
	for _, name := range e.Required {
		if !slices.Contains(systemFields, name) {
			r.checkDeclared(keys.get("required"), name, e.Schema, names)
		}
	}
	e.Blank = r.blank(keys.get("blank"), e.Schema, names)
	return e
}

func (r *reader) storage(f field) string {
	if !f.present() {
		return "mongodb"
	}
	if f.empty() {
		return "null" // Toa's way to ask for no storage
	}
	name, _ := r.text(f)
	return strings.TrimPrefix(name, "@toa.io/storages.")
}

func (r *reader) blank(section field, entity *schema.Schema, properties []string) bson.Raw {
	values := map[string]any{}
	for _, f := range r.mapping(section) {
		if slices.Contains(systemFields, f.name) {
			r.problem(f.key, `%q is set by the runtime; remove it from "blank"`, f.name)
			continue
		}
		r.checkDeclared(field{name: "blank", key: f.key}, f.name, entity, properties)
		values[f.name] = r.jsonOf(f)
	}
	blank, err := schema.Encode(values)
	if err != nil {
		r.problem(section.key, `"blank" cannot be stored: %v`, err)
		return nil
	}
	if violation, ok := errors.AsType[*schema.Violation](entity.CheckChangeset(blank.Value)); ok {
		for _, wrong := range violation.Fields {
			path := strings.FieldsFunc(wrong.Path, func(c rune) bool { return strings.ContainsRune(`.[]"`, c) })
			r.problem(r.descend(section, path).key, "blank: %s %s; correct the value or its property", wrong.Path, wrong.Rule)
		}
	}
	return blank.Value
}

func (r *reader) checkDeclared(in field, name string, entity *schema.Schema, properties []string) {
	// An entity that declares no properties leaves its fields to the Go type.
	if entity.Property(name) != nil || len(properties) == 0 && name != "once" || len(r.problems) > MaxProblems {
		return
	}
	fix := `declare it under "properties", or remove it`
	if near := schema.Nearest(name, properties); near != "" {
		fix = "did you mean " + quote(near) + "?"
	}
	r.problem(in.key, "%s: %s is not a property of the entity; %s", in.name, quote(name), fix)
}
