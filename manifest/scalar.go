package manifest

import (
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/oncebox/oncebox/internal/schema"
)

func (r *reader) text(f field) (string, bool) {
	if !f.present() {
		return "", false
	}
	if f.value.Kind != yaml.ScalarNode || f.empty() || f.value.Value == "" {
		r.problem(f.key, "%s must be text, not %s", quote(f.name), describe(f.value))
		return "", false
	}
	return f.value.Value, true
}

func (r *reader) texts(f field) []string {
	if f.empty() {
		return nil
	}
	if f.value.Kind != yaml.SequenceNode {
		r.problem(f.key, "%s must be a list, such as [A, B], not %s", quote(f.name), describe(f.value))
		return nil
	}
	texts, done := r.lists[f.value]
	if done {
		return texts
	}
	for _, item := range itemsOf(f) {
		if text, ok := r.text(item); ok {
			texts = append(texts, text)
		}
	}
	r.lists[f.value] = slices.Clip(texts)
	return r.lists[f.value]
}

// boolean is false for an absent field.
func (r *reader) boolean(f field) bool {
	if !f.present() {
		return false
	}
	truth, ok := booleanOf(f.value)
	if !ok {
		r.problem(f.key, "%s must be true or false, without quotes, not %s", quote(f.name), describe(f.value))
	}
	return truth
}

func booleanOf(node *yaml.Node) (truth, ok bool) {
	truth = strings.EqualFold(node.Value, "true")
	return truth, node.ShortTag() == "!!bool" && (truth || strings.EqualFold(node.Value, "false"))
}

// choice returns one of the allowed words, or "".
func (r *reader) choice(f field, allowed ...string) string {
	word, ok := r.text(f)
	if !ok || slices.Contains(allowed, word) {
		return word
	}
	if near := schema.Nearest(word, allowed); near != "" {
		r.problem(f.key, "unknown %s %s; did you mean %q?", f.name, quote(word), near)
	} else {
		r.problem(f.key, "unknown %s %s; use one of: %s", f.name, quote(word), strings.Join(allowed, ", "))
	}
	return ""
}

func describe(node *yaml.Node) string {
	switch {
	case node.Kind == yaml.MappingNode:
		return "a mapping"
	case node.Kind == yaml.SequenceNode:
		return "a list"
	case isNull(node) || node.Value == "":
		return "empty"
	}
	return quote(node.Value)
}
