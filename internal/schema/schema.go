// Package schema checks BSON and JSON values against JSON Schema 2019-09, with
// the additions that manifests use: default, nullable and the epoch-millis format.
package schema

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// MaxDepth is how deeply a checked value may nest. It is MongoDB's own limit.
const MaxDepth = 100

// The formats of values that are stored as dates.
const (
	DateTime    = "date-time"
	EpochMillis = "epoch-millis"
)

// Schema is a compiled schema, safe for concurrent use. A nil Schema accepts everything.
type Schema struct {
	rules  *jsonschema.Schema
	source *compiler

	// Schemas of the same value.
	all      []*Schema // $ref and allOf
	branches []*Schema // anyOf, oneOf, then and else
	probes   []*Schema // not, if and dependentSchemas
	parts    []*Schema // this one, and each that a value other than null must satisfy too

	// Schemas of the values inside.
	properties map[string]*Schema
	patterns   []patternProperty
	additional *Schema
	tuple      []*Schema
	items      *Schema   // for the items after the tuple
	searches   []*Schema // contains and unevaluated*, which may look at any value inside

	types       typeSet // what this schema's own type keyword allows
	acceptsNull bool
	defaults    []memberDefault
	quick       *quickRules // nil if only the validator can judge
}

type patternProperty struct {
	name   jsonschema.Regexp
	schema *Schema
}

// Check returns a *Violation unless the value, seen as JSON would show it, satisfies the schema.
func (s *Schema) Check(value bson.RawValue) error {
	return s.check(value, false)
}

// CheckChangeset is Check without the top-level required.
func (s *Schema) CheckChangeset(changes bson.Raw) error {
	return s.check(bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: changes}, true)
}

func (s *Schema) check(value bson.RawValue, partial bool) error {
	if s == nil || s.surelyAccepts(value, partial, 0) {
		return nil
	}
	return s.validate(view(value, []*Schema{s}, false, 0), partial)
}

func (s *Schema) validate(value any, partial bool) error {
	if violation := explain(s.rules.Validate(value), value, partial); violation != nil {
		return violation
	}
	return nil
}

// Property returns the schema of a member, or nil if it is not declared.
func (s *Schema) Property(name string) *Schema {
	if s == nil {
		return nil
	}
	for _, part := range s.parts {
		if property := part.properties[name]; property != nil {
			return property
		}
	}
	return nil
}

// PropertyFold returns the name of a declared member that equals name but for case, or "".
func (s *Schema) PropertyFold(name string) string {
	if s == nil {
		return ""
	}
	for _, part := range s.parts {
		for declared := range part.properties {
			if strings.EqualFold(declared, name) {
				return declared
			}
		}
	}
	return ""
}

// DateFormat returns DateTime or EpochMillis if the schema has that format, and otherwise "".
func (s *Schema) DateFormat() string {
	if s == nil {
		return ""
	}
	for _, part := range s.parts {
		if format := part.format(); format == DateTime || format == EpochMillis {
			return format
		}
	}
	return ""
}

// MarshalJSON returns the schema as it was written.
func (s *Schema) MarshalJSON() ([]byte, error) {
	if s == nil {
		return []byte("{}"), nil
	}
	return json.Marshal(s.source.writtenAt(s.rules.Location))
}

func (s *Schema) format() string {
	if s.rules.Format == nil {
		return ""
	}
	return s.rules.Format.Name
}

func (s *Schema) requires(name []byte) bool {
	return slices.ContainsFunc(s.parts, func(part *Schema) bool { return part.requiredIndex(name) >= 0 })
}

func (s *Schema) requiredIndex(name []byte) int {
	return slices.IndexFunc(s.rules.Required, func(required string) bool { return required == string(name) })
}

// appendMember appends the schemas that s itself gives to the named member.
func (s *Schema) appendMember(found []*Schema, name []byte) []*Schema {
	before := len(found)
	if property := s.properties[string(name)]; property != nil {
		found = append(found, property)
	}
	for _, pattern := range s.patterns {
		if pattern.name.MatchString(string(name)) {
			found = append(found, pattern.schema)
		}
	}
	if len(found) == before && s.additional != nil {
		found = append(found, s.additional)
	}
	return found
}

// appendItem appends the schema that s itself gives to the item at an index.
func (s *Schema) appendItem(found []*Schema, index int) []*Schema {
	switch {
	case index < len(s.tuple):
		return append(found, s.tuple[index])
	case s.items != nil:
		return append(found, s.items)
	}
	return found
}

// appendInside appends the schemas that any of owners gives to one value of a document or an array.
func appendInside(found, owners []*Schema, container bson.Type, name []byte, index int) []*Schema {
	for _, owner := range owners {
		if container == bson.TypeArray {
			found = owner.appendItem(found, index)
		} else {
			found = owner.appendMember(found, name)
		}
	}
	return found
}
