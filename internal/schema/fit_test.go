package schema

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func TestFit(t *testing.T) {
	t.Parallel()
	const named = `{"type": "object", "properties": {"name": {"type": "string"}, "n": {"default": 1}}}`
	for _, test := range []struct{ schema, value, want string }{
		{order, `{"note": null, "items": null, "other": null}`, `{"items": [], "other": null, "currency": "EUR"}`},
		{order, `{"currency": null, "items": [{"sku": null}]}`, `{"items": [{}], "currency": "EUR"}`},
		{order, validOrder, validOrder},
		{named, `null`, `{"n": 1}`},
		{`{"type": "array"}`, `null`, `[]`},
		{`{"type": "string"}`, `null`, `null`},
		{`{"type": "array", "nullable": true}`, `null`, `null`},
		{`{"properties": {"a": ` + named + `}}`, `{"a": null}`, `{}`},
		{`{"properties": {"a": ` + named + `}, "required": ["a"]}`, `{"a": null}`, `{"a": {"n": 1}}`},
		{`{"properties": {"a": {"default": {}, "allOf": [` + named + `]}}}`, `{}`, `{"a": {"n": 1}}`},
		{`{"items": {"type": "array"}}`, `[[1], null]`, `[[1], []]`},
		{`{"items": ` + named + `}`, `[null, {"name": null}]`, `[null, {"n": 1}]`},
		{`{"additionalProperties": {"type": "array"}}`, `{"a": null}`, `{"a": []}`},
		{`{"additionalProperties": false}`, `{"a": null, "b": 1}`, `{"b": 1}`},
		{`{"$defs": {"a": ` + named + `}, "$ref": "#/$defs/a", "nullable": true}`, `{"name": null}`, `{"n": 1}`},
		{`{"oneOf": [{"type": "string"}, ` + named + `]}`, `{"name": null}`, `{}`},
		{`{"anyOf": [` + named + `, {"type": "object"}]}`, `{"name": null}`, `{"name": null}`},
	} {
		given, want := value(t, test.value), value(t, test.want)
		before := bytes.Clone(given.Value)
		fitted, changed := compile(t, test.schema).Fit(given)
		require.True(t, want.Equal(fitted), "%v gave %s", test, fitted)
		require.Equal(t, test.value != test.want, changed, test)
		require.True(t, bytes.Equal(before, given.Value), "the argument was written to")
	}
}

// FuzzBSON also gives Check and Fit documents that are cut short or malformed.
func FuzzBSON(f *testing.F) {
	s := compile(f, order)
	f.Add(value(f, validOrder).Value)
	f.Add(value(f, `{"note": null, "items": [{"sku": null}], "cents": {"$numberDecimal": "1E+6000"}}`).Value)
	f.Fuzz(func(t *testing.T, data []byte) {
		given := bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: data}
		valid := s.Check(given) == nil
		if fitted, _ := s.Fit(given); valid {
			require.NoError(t, s.Check(fitted))
		}
	})
}
