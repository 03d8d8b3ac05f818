package schema

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Keywords, by what their value holds.
var (
	schemaKeywords = []string{
		"items", "additionalItems", "unevaluatedItems", "contains", "additionalProperties", "unevaluatedProperties",
		"propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contentSchema",
	}
	schemaMapKeywords = []string{"properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"}
	valueKeywords     = []string{
		"type", "enum", "const", "format", "default", "nullable", "required", "dependentRequired",
		"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength", "pattern",
		"minItems", "maxItems", "uniqueItems", "minContains", "maxContains", "minProperties", "maxProperties",
		"title", "description", "examples", "example", "deprecated", "readOnly", "writeOnly", "discriminator", "externalDocs",
		"contentEncoding", "contentMediaType", "$schema", "$id", "$anchor", "$ref", "$recursiveRef", "$recursiveAnchor", "$comment",
	}
	assertedFormats = []string{
		DateTime, EpochMillis, "date", "time", "duration", "period", "email", "hostname", "ipv4", "ipv6", "uuid", "regex", "semver",
		"uri", "iri", "uri-reference", "iri-reference", "uri-template", "json-pointer", "relative-json-pointer",
	}
)

func (c *compiler) fault(path []string, format string, args ...any) {
	c.faults = append(c.faults, Fault{Path: slices.Clone(path), Message: fmt.Sprintf(format, args...)})
}

// prepare returns a copy of a schema, or of a list of them, in standard terms.
// It refuses unknown keywords, which the standard would skip: a misspelt one checks nothing.
func (c *compiler) prepare(written any, path []string) any {
	switch written := written.(type) {
	case []any:
		list := make([]any, len(written))
		for i, item := range written {
			list[i] = c.prepare(item, append(path, strconv.Itoa(i)))
		}
		return list
	case map[string]any:
		c.subschemas++
		if declared, ok := written["$schema"]; ok {
			defer func(outer bool) { c.draft7 = outer }(c.draft7)
			c.declareDraft(declared, append(path, "$schema"))
		}
		c.checkDraft7(written, path)
		prepared := maps.Clone(written)
		for _, keyword := range slices.Sorted(maps.Keys(written)) {
			prepared[keyword] = c.prepareKeyword(keyword, written[keyword], append(path, keyword))
		}
		delete(prepared, "$schema")
		if written["nullable"] == true {
			allowNull(prepared)
		}
		return prepared
	case bool:
		c.subschemas++
	}
	return written
}

func (c *compiler) prepareKeyword(keyword string, value any, path []string) any {
	text, _ := value.(string)
	switch {
	case slices.Contains(schemaKeywords, keyword):
		return c.prepare(value, path)
	case slices.Contains(schemaMapKeywords, keyword):
		if schemas, ok := value.(map[string]any); ok {
			prepared := make(map[string]any, len(schemas))
			for _, name := range slices.Sorted(maps.Keys(schemas)) {
				prepared[name] = c.prepare(schemas[name], append(path, name))
			}
			return prepared
		}
	case keyword == "type":
		return nameNull(value)
	case keyword == "nullable":
		if _, ok := value.(bool); !ok {
			c.fault(path, "must be true or false")
		}
	case keyword == "format":
		if near := Nearest(text, assertedFormats); near != "" && near != text && text != "url" {
			c.fault(path, "unknown format %q; did you mean %q?", text, near)
		}
	case !slices.Contains(valueKeywords, keyword) && !strings.HasPrefix(keyword, "x-"):
		if near := Nearest(keyword, slices.Concat(valueKeywords, schemaKeywords, schemaMapKeywords)); near != "" {
			c.fault(path, "unknown schema keyword; did you mean %q?", near)
		} else {
			c.fault(path, `unknown schema keyword; check its indentation: a field goes under "properties", and a note of your own starts with "x-"`)
		}
	}
	return value
}

// nameNull spells out the type null, which YAML reads as a value unless it is quoted.
func nameNull(types any) any {
	list, ok := types.([]any)
	if !ok {
		return types
	}
	list = slices.Clone(list)
	if i := slices.Index(list, nil); i >= 0 {
		list[i] = "null"
	}
	return list
}

// allowNull widens every keyword that could refuse null.
func allowNull(prepared map[string]any) {
	if name, ok := prepared["type"].(string); ok {
		prepared["type"] = []any{name}
	}
	for keyword, null := range map[string]any{"type": "null", "enum": nil} {
		if list, ok := prepared[keyword].([]any); ok && !slices.Contains(list, null) {
			prepared[keyword] = append(slices.Clone(list), null)
		}
	}
	unlessNull := map[string]any{}
	for _, keyword := range []string{"$ref", "$recursiveRef", "const", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"} {
		if value, ok := prepared[keyword]; ok {
			unlessNull[keyword] = value
			delete(prepared, keyword)
		}
	}
	if len(unlessNull) > 0 {
		prepared["anyOf"] = []any{map[string]any{"type": "null"}, unlessNull}
	}
}
