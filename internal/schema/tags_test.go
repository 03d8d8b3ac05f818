package schema

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// If each branch were checked in full, forty levels would take 2^40 steps.
func TestATaggedChoiceDescendsOnlyIntoItsOwnBranch(t *testing.T) {
	t.Parallel()
	for _, choice := range []string{"anyOf", "oneOf"} {
		s := compile(t, `{"`+choice+`": [{"type": "integer"}, {"$ref": "#/$defs/all"},
			{"type": "object", "properties": {"op": {"enum": ["any"]}, "of": {"items": {"$ref": "#"}}}}],
			"unevaluatedProperties": false,
			"$defs": {"all": {"type": "object", "required": ["op"], "properties": {"op": {"const": "all"}, "of": {"items": {"$ref": "#"}}}}}}`)
		deep := func(tag, core string) string {
			return strings.Repeat(`{`+tag+`"of": [`, 40) + core + strings.Repeat("]}", 40)
		}
		const tag = `"op": "any", `
		for text, valid := range map[string]bool{
			deep(tag, `1`): true, deep(tag, `{"op": "all"}`): true, deep("", `1`): true, deep("", `"1"`): false,
			deep(tag, `"1"`): false, deep(tag, `{"op": "none"}`): false, deep(tag, `{"op": "all", "other": 1}`): false,
		} {
			_, err := s.CheckJSON([]byte(text))
			require.Equal(t, valid, err == nil, "%s: %s", choice, text)
			require.Equal(t, valid, s.Check(value(t, text)) == nil, "%s: %s", choice, text)
		}
	}
}
