package schema

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// checkTagsFirst makes each choice rule a branch out by its tags, such as {op: {const: all}},
// before it looks any deeper. The validator would go through every branch in full, and in a
// recursive schema that multiplies its time at each level of the value.
func (l *linker) checkTagsFirst() {
	// These references are resolved through parts of a schema that only the validator's compiler can fill in.
	if slices.ContainsFunc(l.order, func(s *Schema) bool { return s.rules.RecursiveRef != nil || s.rules.DynamicRef != nil }) {
		return
	}
	for _, s := range l.order {
		for _, choice := range [][]*jsonschema.Schema{s.rules.AnyOf, s.rules.OneOf} {
			guarded, count := slices.Clone(choice), 0
			for i, branch := range choice {
				if tags := l.linked[branch].tags(); len(tags.Properties) > 0 {
					guarded[i] = &jsonschema.Schema{DraftVersion: branch.DraftVersion, Location: branch.Location, If: tags, Then: branch, Else: tags}
					count++
				}
			}
			// A lone one multiplies nothing, and its violations are worth reporting in full.
			if count > 1 {
				copy(choice, guarded)
			}
		}
	}
}

// tags is a schema of only the members that s fixes to some values. Whatever satisfies s satisfies it.
func (s *Schema) tags() *jsonschema.Schema {
	tags := &jsonschema.Schema{Location: s.rules.Location, Properties: map[string]*jsonschema.Schema{}}
	for _, part := range s.parts {
		for name, property := range part.rules.Properties {
			if property.Const != nil || property.Enum != nil {
				tags.Properties[name] = &jsonschema.Schema{Location: property.Location, Const: property.Const, Enum: property.Enum}
			}
		}
	}
	for name := range tags.Properties {
		if s.requires([]byte(name)) {
			tags.Required = append(tags.Required, name)
		}
	}
	return tags
}
