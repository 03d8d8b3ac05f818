package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"
)

// Limits on a manifest, a context, and each file that a schema refers to.
const (
	MaxFileSize = 1 << 20 // bytes
	MaxDepth    = 100     // levels of nesting, with aliases expanded
	MaxAliased  = 250_000 // keys and values that aliases add; long text counts as one for each 32 bytes
)

func readFileOrFolder(path, usualName string) (file string, data []byte, err error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, usualName)
	}
	data, err = readBounded(os.Open, path)
	return path, data, err
}

// readBounded reads enough to tell that a file is too large, and no more.
func readBounded(open func(string) (*os.File, error), path string) ([]byte, error) {
	file, err := open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, MaxFileSize+1))
}

// document returns the root of the only YAML document in data, or nil after
// reporting why not. What it returns is safe to walk through its aliases.
func (r *reader) document(data []byte) *yaml.Node {
	if len(data) > MaxFileSize {
		r.problemAtLine(0, "the file is larger than 1 MiB; move large schemas to files of their own and $ref them")
		return nil
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			r.syntaxProblem(err, data)
			return nil
		}
		if len(document.Content) == 0 || isNull(document.Content[0]) {
			continue
		}
		if root != nil {
			r.problem(&document, `a second YAML document starts here and would be ignored; remove the "---"`)
			break
		}
		root = document.Content[0]
	}
	if root == nil {
		r.problemAtLine(0, "the file is empty")
		return nil
	}
	survey := survey{reader: r, extents: map[*yaml.Node]extent{}}
	if _, err := survey.measure(root, r.depth); err != nil {
		r.problemAtLine(survey.line, "%v", err)
		return nil
	}
	return root
}

// settings returns the root of a manifest or a context, with the files that it includes.
func (r *reader) settings(data []byte) *yaml.Node {
	root := r.mappingIn(data)
	if root != nil {
		r.expandIncludes(root, []string{filepath.Base(r.file)}, 0, false)
	}
	return root
}

// mappingIn is document for a file that must be a mapping.
func (r *reader) mappingIn(data []byte) *yaml.Node {
	root := r.document(data)
	if root != nil && root.Kind != yaml.MappingNode {
		r.problem(root, `the file must hold "key: value" lines, with a space after each colon`)
		return nil
	}
	return root
}

var syntaxPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(.*)$`)

func (r *reader) syntaxProblem(err error, data []byte) {
	match := syntaxPattern.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1])
	fix := "check the indentation (spaces, not tabs), the quotes and the space after each colon near here"
	switch message := match[2]; {
	case strings.Contains(message, "UTF-") || strings.Contains(message, "Unicode") || strings.Contains(message, "control characters"):
		fix = "save the file as UTF-8, without control characters"
	case strings.Contains(message, "anchor"):
		fix = "define it with & above the place where * uses it"
	case strings.Contains(message, "cannot start any token"):
		line = max(line, 1) // the parser leaves out the first line's number
		fix = "indent with spaces, not tabs, remove any ``` fence, and quote text that starts with @, ` or %"
	case bytes.Contains(data, []byte(":\u00a0")):
		fix = "a colon is followed by a no-break space; retype it as an ordinary one"
	}
	r.problemAtLine(line, "not valid YAML: %s; %s", match[2], fix)
}

// survey visits each written node once, to learn what the document expands to and to check its keys.
type survey struct {
	*reader
	extents map[*yaml.Node]extent // of the anchors that have ended
	line    int
}

type extent struct{ size, depth int }

func (s *survey) measure(node *yaml.Node, depth int) (extent, error) {
	s.line = node.Line
	total := extent{size: 1 + len(node.Value)/32}
	if node.Kind == yaml.AliasNode {
		var ended bool
		if total, ended = s.extents[node.Alias]; !ended {
			return total, fmt.Errorf("the alias %s is inside its own anchor; a recursive schema needs $ref", quote(node.Value))
		}
		if s.aliased += total.size; s.aliased > MaxAliased {
			return total, fmt.Errorf("aliases expand to more than %d values; use fewer", MaxAliased)
		}
	}
	if depth+total.depth > MaxDepth {
		return total, fmt.Errorf("nested deeper than %d levels", MaxDepth)
	}
	for _, child := range node.Content {
		inner, err := s.measure(child, depth+1)
		if err != nil {
			return total, err
		}
		total = extent{size: total.size + inner.size, depth: max(total.depth, inner.depth+1)}
	}
	if node.Kind == yaml.MappingNode {
		s.checkKeys(node)
	}
	if node.Anchor != "" {
		s.extents[node] = total
	}
	return total, nil
}

func (r *reader) checkKeys(mapping *yaml.Node) {
	lines := map[string]int{}
	for f := range written(mapping) {
		switch first, repeated := lines[f.name]; {
		case resolve(f.key).Kind != yaml.ScalarNode:
			r.problem(f.key, "a key must be text; quote it")
		case repeated && isMerge(f.key):
			r.problem(f.key, `"<<" is already on line %d; merge several anchors with "<<: [*a, *b]"`, first)
		case repeated:
			r.problem(f.key, "%s is already on line %d, and one would hide the other; keep one", quote(f.name), first)
		case f.key.Style == 0 && strings.TrimFunc(f.name, isInvisible) != f.name:
			r.problem(f.key, "the key %s starts or ends with an invisible character; retype it, and indent with ordinary spaces", quote(f.name))
		default:
			lines[f.name] = f.key.Line
		}
	}
}

func isInvisible(c rune) bool {
	return unicode.IsSpace(c) || unicode.Is(unicode.Cf, c)
}
