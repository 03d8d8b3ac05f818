package manifest

import (
	"iter"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/oncebox/oncebox/internal/schema"
)

// reader takes values from one file's YAML and collects the problems it meets.
type reader struct {
	file      string
	operation string // the one being read
	problems  []Problem
	misplaced map[*yaml.Node]bool

	// What forwards and aliases share is read once.
	schemas map[*yaml.Node]*schema.Schema
	lists   map[*yaml.Node][]string

	referenced int // bytes read for $ref and includes
	aliased    int // values that aliases have added
	includes   int // files included so far
	depth      int // of the include that this file stands for
	// fileOf names the file of each node that was included.
	fileOf map[*yaml.Node]string
}

func newReader(file string) *reader {
	return &reader{
		file:      file,
		fileOf:    map[*yaml.Node]string{},
		misplaced: map[*yaml.Node]bool{},
		schemas:   map[*yaml.Node]*schema.Schema{},
		lists:     map[*yaml.Node][]string{},
	}
}

// field is a key and its value, which is never an alias. The zero field is an absent one.
type field struct {
	name       string
	key, value *yaml.Node
}

func (f field) present() bool { return f.key != nil }
func (f field) empty() bool   { return !f.present() || isNull(f.value) }

type fields []field

func (list fields) get(name string) field {
	if i := slices.IndexFunc(list, func(f field) bool { return f.name == name }); i >= 0 {
		return list[i]
	}
	return field{}
}

// firstOfEach keeps the first field of each name.
func (list fields) firstOfEach() fields {
	seen := make(map[string]bool, len(list))
	return slices.DeleteFunc(list, func(f field) bool {
		repeated := seen[f.name]
		seen[f.name] = true
		return repeated
	})
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool  { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
func isMerge(node *yaml.Node) bool { return node.ShortTag() == "!!merge" }

// written yields a mapping's fields as they stand, with "<<" as one of them.
func written(mapping *yaml.Node) iter.Seq[field] {
	return func(yield func(field) bool) {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if !yield(field{name: resolve(pair[0]).Value, key: pair[0], value: resolve(pair[1])}) {
				return
			}
		}
	}
}

// mapping returns the fields of a value, merges included. An absent or empty value has none.
func (r *reader) mapping(f field) fields {
	return r.merged(f).firstOfEach()
}

// merged is mapping with the overridden fields left in, after those that win.
func (r *reader) merged(f field) fields {
	if f.empty() {
		return nil
	}
	if f.value.Kind != yaml.MappingNode {
		r.problem(f.key, `%s must hold "key: value" lines; check the indentation and the space after each colon`, quote(f.name))
		return nil
	}
	var own, inherited fields
	for inner := range written(f.value) {
		if !isMerge(inner.key) {
			own = append(own, inner)
			continue
		}
		if inner.empty() {
			r.problem(inner.key, `"<<" merges nothing; write "<<: *anchor"`)
		}
		for _, source := range itemsOf(inner) {
			inherited = append(inherited, r.merged(source)...)
		}
	}
	return append(own, inherited...)
}

// itemsOf returns a field for each item of a list, or the field itself if it is not one.
func itemsOf(f field) fields {
	if f.value.Kind != yaml.SequenceNode {
		return fields{f}
	}
	items := make(fields, len(f.value.Content))
	for i, item := range f.value.Content {
		items[i] = field{name: f.name, key: item, value: resolve(item)}
	}
	return items
}

// closed is mapping for a value that may have only the known keys.
func (r *reader) closed(f field, known []string) fields {
	return slices.DeleteFunc(r.mapping(f), func(inner field) bool {
		if slices.Contains(known, inner.name) {
			return false
		}
		if !r.misspelt(inner, known) {
			r.problem(inner.key, "unknown key %s; check its indentation, or use one of: %s", quote(inner.name), strings.Join(known, ", "))
		}
		return true
	})
}

// misspelt reports a key that is nearly one of the known ones, or is one with @environment.
func (r *reader) misspelt(f field, known []string) bool {
	name, _, _ := strings.Cut(f.name, "@")
	switch near := schema.Nearest(name, known); near {
	case "", f.name:
		return false
	case name:
		r.perEnvironment(f)
	default:
		r.problem(f.key, "unknown key %s; did you mean %q?", quote(f.name), near)
	}
	return true
}

func (r *reader) perEnvironment(f field) {
	name, _, _ := strings.Cut(f.name, "@")
	r.problem(f.key, "%s would be ignored: a component is the same in every environment; write %s, and vary inbox.retention in the context", quote(f.name), quote(name))
}
