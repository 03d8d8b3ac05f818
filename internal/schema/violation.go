package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Bounds on a Violation, which ends up in logs and in HTTP replies.
const (
	maxFields     = 10
	maxNameLength = 48
	maxTextLength = 160
)

// Violation says where a value breaks its schema. It never holds the value.
type Violation struct {
	Fields []Field
	More   bool // further fields fail too
}

// Field is one broken rule.
type Field struct {
	Path string // such as items[2].sku; empty for the value as a whole
	Rule string // such as "is required"
}

func (v *Violation) Error() string {
	sentences := make([]string, 0, len(v.Fields)+1)
	for _, field := range v.Fields {
		sentences = append(sentences, cmp.Or(field.Path, "the value")+" "+field.Rule)
	}
	if v.More {
		sentences = append(sentences, "and more")
	}
	return strings.Join(sentences, "; ")
}

func violationOf(rule string) *Violation {
	return &Violation{Fields: []Field{{Rule: rule}}}
}

// explain turns the validator's error about a value into a Violation, or nil if nothing in it counts.
func explain(err error, value any, partial bool) *Violation {
	failures := failuresOf(err, partial)
	if len(failures) == 0 {
		return nil
	}
	violation := &Violation{More: len(failures) > maxFields}
	for _, failure := range failures[:min(len(failures), maxFields)] {
		violation.Fields = append(violation.Fields, Field{Path: pathTo(value, failure.location), Rule: failure.rule})
	}
	violation.Fields = slices.Compact(violation.Fields)
	return violation
}

func pathTo(value any, location []string) string {
	var path strings.Builder
	for _, token := range location {
		_, inArray := value.([]any)
		switch name := shorten(token, maxNameLength); {
		case inArray:
			fmt.Fprintf(&path, "[%s]", name)
		case name == "" || strings.ContainsFunc(name, needsQuotes):
			fmt.Fprintf(&path, "[%s]", strconv.Quote(name))
		default:
			fmt.Fprintf(&path, ".%s", name)
		}
		value = child(value, token)
	}
	return shorten(strings.TrimPrefix(path.String(), "."), maxTextLength)
}

func needsQuotes(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-' && r != '$'
}

func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}
