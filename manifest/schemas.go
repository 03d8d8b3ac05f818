package manifest

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/oncebox/oncebox/internal/schema"
)

// MaxReferenced bounds the bytes read for $ref and includes. A file counts once for each schema that uses it.
const MaxReferenced = 16 << 20

// schema compiles the value of a field, once however many operations share it.
func (r *reader) schema(f field) *schema.Schema {
	if f.empty() {
		return nil
	}
	compiled, done := r.schemas[f.value]
	if !done {
		compiled = r.compile(f, r.jsonOf(f))
		r.schemas[f.value] = compiled
	}
	return compiled
}

func (r *reader) compile(f field, document any) *schema.Schema {
	var read schema.ReadFile
	if r.file != "" {
		read = r.readBeside
	}
	compiled, faults := schema.Compile(document, read)
	for _, fault := range faults[:min(len(faults), MaxProblems+1)] {
		at := r.descend(f, fault.Path)
		message := fault.Message
		if strings.HasPrefix(message, "must be of type boolean or object") {
			message = "must be a schema, such as {type: string}, not " + describe(at.value)
		}
		r.problem(at.key, "%s: %s", shorten(strings.Join(append([]string{f.name}, fault.Path...), "."), 2*maxQuoted), message)
	}
	return compiled
}

// descend follows keys and indexes as far as they lead.
func (r *reader) descend(f field, path []string) field {
	for _, step := range path {
		var next field
		if f.value.Kind == yaml.MappingNode {
			next = r.merged(f).get(step)
		} else if i, err := strconv.Atoi(step); err == nil && i >= 0 && i < len(f.value.Content) {
			next = itemsOf(f)[i]
		}
		if !next.present() {
			break
		}
		f = next
	}
	return f
}

// readInFolder reads a file in the folder of the one being loaded. The root keeps links from leading out of it.
func (r *reader) readInFolder(name string) ([]byte, error) {
	if r.referenced > MaxReferenced {
		return nil, errors.New("the files that are referred to take more than 16 MiB in all; split large files, or share schemas with anchors")
	}
	folder, err := os.OpenRoot(filepath.Dir(r.file))
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	if info, err := folder.Stat(name); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	data, err := readBounded(folder.Open, name)
	r.referenced += len(data)
	return data, err
}

// readBeside reads a JSON or YAML file for a $ref.
func (r *reader) readBeside(name string) (any, error) {
	data, err := r.readInFolder(name)
	if err != nil {
		return nil, err
	}
	other := newReader(name)
	var document any
	if root := other.document(data); root != nil {
		document = other.jsonOf(field{name: name, key: root, value: root})
	}
	return document, other.err()
}

var (
	jsonNumber  = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	leadingZero = regexp.MustCompile(`^[-+]?0[\d_]`)
)

// jsonOf returns a value in JSON's terms. Numbers keep their digits, and dates stay text.
func (r *reader) jsonOf(f field) any {
	switch f.value.Kind {
	case yaml.MappingNode:
		members := map[string]any{}
		for _, member := range r.mapping(f) {
			members[member.name] = r.jsonOf(member)
		}
		return members
	case yaml.SequenceNode:
		items := []any{}
		for _, item := range itemsOf(f) {
			items = append(items, r.jsonOf(item))
		}
		return items
	}
	switch tag := f.value.ShortTag(); tag {
	case "!!null":
		return nil
	case "!!bool":
		return r.boolean(f)
	case "!!int", "!!float":
		return r.number(f)
	case "!!str", "!!timestamp", "!!merge":
	default:
		r.problem(f.key, "the tag %s is not supported; write the value itself", quote(tag))
	}
	return f.value.Value
}

func (r *reader) number(f field) json.Number {
	text := f.value.Value
	if jsonNumber.MatchString(text) {
		return json.Number(text)
	}
	var value any
	if !leadingZero.MatchString(text) && f.value.Decode(&value) == nil {
		if encoded, err := json.Marshal(value); err == nil && jsonNumber.Match(encoded) {
			return json.Number(encoded)
		}
	}
	r.problem(f.key, "%s is not a number that JSON has; write a finite one without leading zeros, or quote it as text", quote(text))
	return "1"
}
