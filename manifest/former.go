package manifest

import (
	"strings"

	"gopkg.in/yaml.v3"
)

// refuseFormerSchema refuses "entity.schema", where earlier releases of Toa declared the entity's fields.
func (r *reader) refuseFormerSchema(entity field) {
	if f := r.mapping(entity).get("schema"); f.present() {
		r.problem(f.key, `"entity.schema" is from an earlier release of Toa; move its fields to "entity.properties", each with a schema such as `+
			`{type: string}, its "required" to "entity.required" and its defaults to "entity.blank", and then remove "schema"`)
		r.misplaced[f.key] = true
	}
}

// findPropertyReferences refuses "default: ." and "default: .name". In earlier
// releases of Toa they stood for the schema of one of the entity's properties.
func (r *reader) findPropertyReferences(operations field, entity *Entity) {
	if operations.empty() || entity == nil {
		return
	}
	walk(operations.value, nil, func(f field, path []string) {
		name, isReference := strings.CutPrefix(f.value.Value, ".")
		if f.name != "default" || !isReference || f.value.Kind != yaml.ScalarNode || f.value.Style != 0 || len(path) < 2 || isData(path) {
			return
		}
		if name == "" || entity.Schema.Property(name) != nil {
			r.problem(f.key, `"default: %s" once referred to a property of the entity, and would now be text; `+
				`copy the property's schema here, or put the text in quotes`, f.value.Value)
		}
	})
}
