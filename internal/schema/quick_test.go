package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func drawSchema(t *rapid.T, depth int) string {
	keywords := []string{
		`"type": "integer"`, `"type": "number"`, `"type": "string"`, `"type": ["object", "array"]`, `"nullable": true`,
		`"minimum": 1`, `"minimum": -0.5`, `"maximum": 1.5`, `"maximum": -1`, `"exclusiveMinimum": 1`, `"exclusiveMaximum": 2`,
		`"exclusiveMaximum": -0.5`, `"multipleOf": 2`, `"minLength": 2`, `"maxLength": 1`, `"pattern": "^a"`, `"format": "epoch-millis"`,
		`"format": "date"`, `"enum": ["a", 1, {"a": 1}]`, `"const": [1]`, `"required": ["a", "b"]`, `"minItems": 1`, `"maxItems": 1`,
		`"uniqueItems": true`, `"additionalProperties": false`, `"maxProperties": 1`,
	}
	if depth > 0 {
		keywords = append(keywords,
			`"properties": {"a": %s}`, `"patternProperties": {"a|b": %s}`, `"additionalProperties": %s`, `"unevaluatedProperties": %s`,
			`"items": %s`, `"items": [%s], "additionalItems": false`, `"contains": %s`, `"allOf": [%s]`, `"not": %s`,
			`"oneOf": [%s, {"type": "null"}]`, `"if": %s, "then": false`, `"dependentSchemas": {"a": %s}`)
	}
	chosen := rapid.SliceOfN(rapid.SampledFrom(keywords), 0, 3).Draw(t, "keywords")
	for i, keyword := range chosen {
		if strings.Contains(keyword, "%s") {
			chosen[i] = fmt.Sprintf(keyword, drawSchema(t, depth-1))
		}
	}
	return "{" + strings.Join(chosen, ",") + "}"
}

func TestBSONAndJSONGetTheSameVerdict(t *testing.T) {
	t.Parallel()
	scalars := strings.Fields(`null true -1 -0.5 -0.25 0 1 1.0 1.25 1.75 2 1e300 9007199254740993 "" "a" "é" "ab" "2026-01-02" [] {}`)
	var texts []string
	for _, shape := range []string{`%s`, `[%s]`, `[1, %s]`, `{"a": %s}`, `{"a": 1, "b": %s}`, `{"c": [%s]}`, `[{"a": %s}]`} {
		for _, scalar := range scalars {
			texts = append(texts, fmt.Sprintf(shape, scalar))
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		written := drawSchema(t, 2)
		s := compile(t, written)
		for _, text := range texts {
			_, want := s.CheckJSON([]byte(text))
			require.Equal(t, want == nil, s.Check(value(t, text)) == nil, "%s against %s", text, written)
		}
	})
}
