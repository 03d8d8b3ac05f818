package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// MaxNumberSize bounds a number's length and its exponent. Numbers are compared
// exactly, so 1e999999999 would be expanded in memory. Every float64 is within it.
const MaxNumberSize = 400

const limitsRule = "nests deeper than 100 levels, or has a number whose length or exponent is over 400"

// CheckJSON returns the JSON text with defaults filled in and numbers as they
// were written, or a *Violation if it is not JSON or does not satisfy the schema.
func (s *Schema) CheckJSON(data []byte) (withDefaults []byte, err error) {
	if s == nil {
		return data, nil
	}
	if !utf8.Valid(data) {
		return nil, violationOf("is not UTF-8")
	}
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	// The decoder's own message quotes the input.
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, violationOf(fmt.Sprintf("is not valid JSON, or nests too deeply, at byte %d", syntax.Offset))
	} else if err != nil {
		return nil, violationOf("is not one complete JSON value")
	}
	if !withinLimits(value, 0) {
		return nil, violationOf(limitsRule)
	}
	value, changed := s.withDefaults(value, func(d *memberDefault) any { return d.json })
	if err := s.validate(value, false); err != nil {
		return nil, err
	}
	if !changed {
		return data, nil
	}
	return json.Marshal(value)
}

func withinLimits(value any, depth int) bool {
	switch value := value.(type) {
	case json.Number:
		if i := strings.IndexAny(string(value), "eE"); i >= 0 {
			exponent, err := strconv.Atoi(string(value[i+1:]))
			if err != nil || exponent > MaxNumberSize || exponent < -MaxNumberSize {
				return false
			}
		}
		return len(value) <= MaxNumberSize
	case []any:
		for _, item := range value {
			if depth == MaxDepth || !withinLimits(item, depth+1) {
				return false
			}
		}
	case map[string]any:
		for _, member := range value {
			if depth == MaxDepth || !withinLimits(member, depth+1) {
				return false
			}
		}
	}
	return true
}
