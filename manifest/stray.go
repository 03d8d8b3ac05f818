package manifest

import (
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/oncebox/oncebox/internal/schema"
)

// Under these keys stands the user's own data, where once may be a field like any other.
var dataKeys = []string{"configuration", "blank", "default", "const", "enum", "example", "examples"}

// findStrayOnce refuses every "once: value" that no operation reads. Extensions
// are open to any key, and so is a schema's properties, so nothing else would notice.
func (r *reader) findStrayOnce(root *yaml.Node, top fields) {
	read := map[*yaml.Node]bool{}
	for _, section := range top {
		// A misspelt "operations" is reported itself, rather than each once under it.
		name, _, _ := strings.Cut(section.name, "@")
		if schema.Nearest(name, []string{"operations"}) == "" {
			continue
		}
		for _, operation := range r.merged(section) {
			r.operation = operation.name
			if operation.value.Kind == yaml.MappingNode {
				for _, f := range r.merged(operation) {
					read[f.key] = true
				}
			}
		}
	}

	walk(root, nil, func(f field, path []string) {
		inOperations := len(path) > 0 && path[0] == "operations"
		r.operation = ""
		if inOperations && len(path) > 1 {
			r.operation = path[1]
		}
		if read[f.key] || !looksLikeOnce(f) || isData(path) {
			return
		}
		place := "at the top level"
		if len(path) > 0 {
			place = "under " + quote(strings.Join(path, "."))
		}
		fix := `put "once" directly under an operation in "operations", level with its "concurrency" and "input"`
		if len(path) > 0 && path[len(path)-1] == "properties" {
			fix += ", or give it a type if it is a property"
		}
		r.problem(f.key, "%s is %s, where it guards nothing; %s", quote(f.name), place, fix)
		r.misplaced[f.key] = true
	})
	r.operation = ""
}

var swallowedOnce = regexp.MustCompile(`(?im)(^|\s)once: *(true|\d+) *(#.*)?$`)

// findSwallowedOnce refuses a once that was indented into the unquoted text above it.
func (r *reader) findSwallowedOnce(node *yaml.Node) {
	quoted := node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	if !quoted && strings.Contains(node.Value, ":") && swallowedOnce.MatchString(node.Value) {
		r.problem(node, `"once" has become part of the text that starts here; put it level with the operation's other keys, or state "once: false"`)
	}
	for _, child := range node.Content {
		r.findSwallowedOnce(child)
	}
}

// isData tells a key of dataKeys from an operation or a property of the same name.
func isData(path []string) bool {
	for i, key := range path {
		if slices.Contains(dataKeys, key) && (i == 0 || path[i-1] != "properties" && path[i-1] != "operations") {
			return true
		}
	}
	return false
}

func looksLikeOnce(f field) bool {
	name, _, _ := strings.Cut(f.name, "@")
	if f.value.Kind != yaml.ScalarNode {
		return false
	}
	if strings.EqualFold(name, "once") {
		return true
	}
	// Of the same length only, since a nonce is something else.
	tag := f.value.ShortTag()
	return len(name) == len("once") && (tag == "!!bool" || tag == "!!int") && schema.Nearest(name, []string{"once"}) != ""
}

// walk visits every field where it is written, with the keys that lead to it.
func walk(node *yaml.Node, path []string, visit func(field, []string)) {
	if node.Kind != yaml.MappingNode {
		for _, item := range node.Content {
			walk(item, path, visit)
		}
		return
	}
	i := 1
	for f := range written(node) {
		visit(f, path)
		walk(node.Content[i], append(path, f.name), visit)
		i += 2
	}
}
