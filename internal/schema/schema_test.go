package schema

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func tryCompile(t require.TestingT, text string) (*Schema, []Fault) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	require.NoError(t, err, text)
	return Compile(document, nil)
}

func compile(t require.TestingT, text string) *Schema {
	s, faults := tryCompile(t, text)
	require.Empty(t, faults, text)
	return s
}

// value reads MongoDB's extended JSON.
func value(t require.TestingT, text string) bson.RawValue {
	var document bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON([]byte(`{"v":`+text+`}`), false, &document))
	return document.Lookup("v")
}

const (
	date  = `{"$date": "2026-01-02T03:04:05.678Z"}`
	order = `{"type": "object", "required": ["items"], "properties": {
		"cents": {"type": "integer", "minimum": 1}, "currency": {"enum": ["EUR", "USD"], "default": "EUR"},
		"note": {"type": "string", "maxLength": 8}, "at": {"type": "string", "format": "date-time"},
		"items": {"type": "array", "items": {"type": "object", "required": ["sku"], "properties": {"sku": {"type": "string"}}}}}}`
	validOrder = `{"cents": 5, "currency": "USD", "note": "green", "at": ` + date + `, "items": [{"sku": "a"}], "other": {"x": null}}`
)

func TestCheckSeesBSONAsJSON(t *testing.T) {
	t.Parallel()
	for _, test := range []struct{ schema, value, violation string }{
		{order, validOrder, ""},
		{order, `{"items": [{"sku": "a"}, {}, {"sku": 1}], "cents": 0}`, "cents must be at least 1; items[1].sku is required; items[2].sku must be of type string, not number"},
		{`{"type": "integer"}`, `5.0`, ""},
		{`{"type": "integer"}`, `5.5`, "the value must be of type integer, not number"},
		{`{"type": "integer"}`, `{"$numberDecimal": "5.00"}`, ""},
		{`{"maximum": 9007199254740992}`, `{"$numberLong": "9007199254740993"}`, "the value must be at most 9007199254740992"},
		{`{"multipleOf": 0.01}`, `19.99`, ""},
		{`{"minimum": 0}`, `{"$numberDouble": "NaN"}`, "the value must be a finite number"},
		{`{"type": "number"}`, `{"$numberDouble": "Infinity"}`, "the value must be a finite number"},
		{`{"type": "number"}`, `{"$numberDecimal": "NaN"}`, "the value must be a finite number"},
		{`{"type": "object"}`, `{"unseen": {"$numberDouble": "NaN"}}`, ""},
		{`{"const": "2026-01-02T03:04:05.678Z"}`, date, ""},
		{`{"format": "epoch-millis", "const": 1767323045678}`, date, ""},
		{`{"anyOf": [{"type": "number"}, {"type": "null"}]}`, date, ""},
		{`{"format": "epoch-millis"}`, `1.5`, "the value must have the format epoch-millis"},
		{`{"format": "email"}`, `"nobody"`, "the value must have the format email"},
		{`{"const": "AQI="}`, `{"$binary": {"base64": "AQI=", "subType": "00"}}`, ""},
		{`{"const": "0123456789abcdef01234567"}`, `{"$oid": "0123456789abcdef01234567"}`, ""},
		{`{"uniqueItems": true}`, `[{"a": [1]}, {"a": [2]}]`, ""},
		{`{"uniqueItems": true}`, `[{"a": [1]}, {"a": [1.0]}]`, "the value must have unique items, but [0] and [1] are equal"},
		{`{"additionalProperties": false}`, `{"a\nb": 1, "0": 1}`, `0 is not allowed; ["a\nb"] is not allowed`},
		{`{"type": "string", "enum": ["a"], "nullable": true}`, `null`, ""},
		{`{"type": "string", "nullable": false}`, `null`, "the value must be of type string, not null"},
		{`{"$defs": {"a": {"type": "string", "minLength": 2}}, "items": {"$ref": "#/$defs/a", "nullable": true}}`, `[null, "é"]`, "[1] must have a length of at least 2"},
	} {
		if err := compile(t, test.schema).Check(value(t, test.value)); test.violation == "" {
			require.NoError(t, err, test)
		} else {
			require.EqualError(t, err, test.violation)
		}
	}
}

func TestChangesetsSkipOnlyTheTopLevelRequired(t *testing.T) {
	t.Parallel()
	for _, s := range []*Schema{compile(t, order), compile(t, `{"minProperties": 1, "allOf": [`+order+`]}`)} {
		require.NoError(t, s.CheckChangeset(value(t, `{"cents": 1}`).Value))
		require.EqualError(t, s.CheckChangeset(value(t, `{"items": [{}]}`).Value), "items[0].sku is required")
		require.EqualError(t, s.Check(value(t, `{"cents": 1}`)), "items is required")
	}
}

func TestViolationsAreShortAndHoldNoValue(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{
		`"type": "null"`, `"enum": [1]`, `"const": 1`, `"format": "date", "maximum": 1`, `"pattern": "^a", "multipleOf": 2`,
		`"maxLength": 1, "exclusiveMaximum": 1`, `"not": {}`, `"oneOf": [{}, {}]`, `"anyOf": [{"const": 1}, {"const": 2}]`,
	} {
		_, err := compile(t, `{"items": {`+rule+`}}`).CheckJSON([]byte(`[` + strings.Repeat(`"4111", 4111, `, 2000) + `4111]`))
		var violation *Violation
		require.ErrorAs(t, err, &violation)
		require.True(t, violation.More)
		require.Equal(t, "[9]", violation.Fields[9].Path)
		require.NotContains(t, err.Error(), "4111")
	}
	_, err := compile(t, `{"additionalProperties": false}`).CheckJSON([]byte(`{"` + strings.Repeat("é", 9999) + `": 1}`))
	require.Less(t, len(err.Error()), 100)
}

func TestCheckJSON(t *testing.T) {
	t.Parallel()
	s := compile(t, order)
	filled, err := s.CheckJSON([]byte(`{"items": [], "cents": 12345678901234567890123, "rate": 0.10}`))
	require.NoError(t, err)
	require.Equal(t, `{"cents":12345678901234567890123,"currency":"EUR","items":[],"rate":0.10}`, string(filled))

	for body, says := range map[string]string{
		`{"cents": 1e999999999}`:                            "exponent",
		`{"cents": 1e-99999999999999999999}`:                "exponent",
		`{"cents": ` + strings.Repeat("9", 9999) + `}`:      "length",
		strings.Repeat("[", 200) + strings.Repeat("]", 200): "nests",
		strings.Repeat("[", 1<<20):                          "nests",
		`{"items": []} {}`:                                  "one complete JSON value",
		``:                                                  "one complete JSON value",
		`{"items": x}`:                                      "not valid JSON",
		"{\"note\": \"\xff\"}":                              "not UTF-8",
		`{"items": null}`:                                   "items must be of type array",
	} {
		_, err := s.CheckJSON([]byte(body))
		require.ErrorContains(t, err, says)
	}
}

func TestSchemasThatCouldNotBeCheckedAreRefused(t *testing.T) {
	t.Parallel()
	var doubling, growing string
	for i := range 40 {
		next := fmt.Sprintf(`{"$ref": "#/$defs/d%d"}`, i+1)
		doubling += fmt.Sprintf(`"d%d": {"allOf": [%s, %[2]s]},`, i, next)
		growing += fmt.Sprintf(`"d%d": {"default": {}, "properties": {"a": %s, "b": %[2]s}},`, i, next)
	}
	for text, says := range map[string]string{
		`{"$ref": "#"}`: "refers to itself",
		`{"$ref": "#/$defs/d0", "$defs": {` + doubling + `"d40": {}}}`: "more than 1000 schemas",
		`{"$ref": "#/$defs/d0", "$defs": {` + growing + `"d40": {}}}`:  "larger than",
		`{"properties": {"a": {"$ref": "#", "default": {}}}}`:          "contains itself",
		`{"properties": {"a": {"type": "string", "default": 1}}}`:      "does not satisfy its own schema",
		`{"maximum": 1e999999}`: "exponent",
		`{"$ref": "#/$defs/a"}`: "not found",
	} {
		_, faults := tryCompile(t, text)
		require.Len(t, faults, 1, text)
		require.Contains(t, faults[0].Message, says)
	}
}

func TestSchemasMarshalAsWritten(t *testing.T) {
	t.Parallel()
	const property = `{"type": "string", "nullable": true}`
	const whole = `{"properties": {"a/b c": ` + property + `}}`
	s := compile(t, whole)
	require.Nil(t, s.Property("other"))
	for want, s := range map[string]*Schema{whole: s, property: s.Property("a/b c")} {
		got, err := json.Marshal(s)
		require.NoError(t, err)
		require.JSONEq(t, want, string(got))
	}
}

func TestNilSchemaAcceptsEverything(t *testing.T) {
	t.Parallel()
	var s *Schema
	require.NoError(t, s.Check(value(t, "1")))
	require.NoError(t, s.CheckChangeset(nil))
	require.Nil(t, s.Property("a"))
	_, changed := s.Fit(value(t, "null"))
	require.False(t, changed)
	body, err := s.CheckJSON([]byte("1"))
	require.NoError(t, err)
	require.Equal(t, "1", string(body))
}

func TestValidValuesCostNoAllocation(t *testing.T) {
	s, v := compile(t, order), value(t, validOrder)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		if _, changed := s.Fit(v); changed || s.Check(v) != nil {
			t.Error("a valid order was changed or refused")
		}
	}))
}

func BenchmarkCheck(b *testing.B) {
	v := value(b, validOrder)
	for name, s := range map[string]*Schema{"plain": compile(b, order), "validator": compile(b, `{"anyOf": [`+order+`]}`)} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := s.Check(v); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
