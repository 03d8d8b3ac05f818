// Package manifest reads a component's manifest.toa.yaml and a deployment's
// context.toa.yaml. It refuses whatever could leave an operation unguarded
// without anyone noticing, and reports all of a file's problems together.
package manifest

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// Manifest declares a component.
type Manifest struct {
	File       string // empty after Parse
	Namespace  string
	Name       string
	Entity     *Entity               // nil if there is none
	Operations map[string]*Operation // only those that are written
	Receivers  map[string]string     // event label to operation
	Events     []string
}

// ID returns namespace.name.
func (m *Manifest) ID() string {
	return m.Namespace + "." + m.Name
}

// Collection returns the name of the collection that holds the entities.
func (m *Manifest) Collection() string {
	return strings.ToLower(m.Namespace + "_" + m.Name)
}

// Load reads a manifest, given its file or the component's folder.
// If the file can be read but is wrong, the error is an *Error.
func Load(path string) (*Manifest, error) {
	file, data, err := readFileOrFolder(path, "manifest.toa.yaml")
	if err != nil {
		return nil, err
	}
	return parse(file, data)
}

// Parse reads a manifest from its text. With no folder to go by, it needs a
// name and cannot refer to other files. The error is an *Error.
func Parse(data []byte) (*Manifest, error) {
	return parse("", data)
}

const defaultNamespace = "default"

var (
	// Any other top-level key names an extension.
	manifestKeys = []string{"name", "namespace", "entity", "operations", "receivers", "events", "prototype"}
	// These mean something only inside an operation.
	operationOnlyKeys = []string{"concurrency", "scope", "input", "output", "errors", "forward", "steps"}

	namePattern  = regexp.MustCompile(`^\pL[\pL\pN_-]{0,63}$`)
	takenPattern = regexp.MustCompile(`_.*_(inbox|outbox)$`)
)

func parse(file string, data []byte) (*Manifest, error) {
	r := newReader(file)
	root := r.settings(data)
	if root == nil {
		return nil, r.err()
	}
	top := r.mapping(field{name: "the manifest", key: root, value: root})
	r.findStrayOnce(root, top)
	for _, f := range top {
		r.checkTopLevelKey(f)
	}

	m := &Manifest{File: file}
	r.identify(m, top, root)
	m.Entity = r.entity(top.get("entity"))
	m.Operations = r.operations(top.get("operations"), m.Entity != nil)
	r.findPropertyReferences(top.get("operations"), m.Entity)
	m.Receivers = r.receivers(top.get("receivers"))
	m.Events = r.events(top.get("events"))
	if f := top.get("prototype"); !f.empty() && f.value.Value != "@toa.io/prototype" {
		r.problem(f.key, `prototypes are not read, so a "once" declared there would be lost; copy its entity and operations here and remove "prototype"`)
	}
	if err := r.err(); err != nil {
		return nil, err
	}
	return m, nil
}

func (r *reader) checkTopLevelKey(f field) {
	switch {
	case slices.Contains(manifestKeys, f.name) || r.misspelt(f, manifestKeys):
	case f.name == "entities":
		r.problem(f.key, `unknown key "entities"; did you mean "entity"?`)
	case slices.Contains(operationOnlyKeys, f.name):
		r.problem(f.key, "%q is at the top level; indent it under its operation", f.name)
	case slices.Contains(entityKeys, f.name) && f.name != "properties":
		r.problem(f.key, `%q is at the top level; indent it under "entity"`, f.name)
	case f.name == "inbox" || f.name == "retention":
		r.problem(f.key, `%q does nothing in a manifest; state inbox.retention in context.toa.yaml, or "once: SECONDS" on an operation`, f.name)
	case f.value.Kind == yaml.MappingNode && f.value.Anchor == "" && f.name != "configuration":
		if keys := r.mapping(f); keys.get("concurrency").present() || keys.get("forward").present() || keys.get("input").present() {
			r.problem(f.key, `%s looks like an operation; indent it under "operations"`, quote(f.name))
		}
	}
}

func (r *reader) identify(m *Manifest, top fields, root *yaml.Node) {
	m.Namespace = defaultNamespace
	if f := top.get("name"); f.present() {
		m.Name = r.name(f)
	} else if namespace, name, ok := nameOfFolder(r.file); ok {
		m.Namespace, m.Name = namespace, name
	} else {
		r.problem(root, `the component has no name; add "name", or load it from a folder called namespace.name`)
	}
	if f := top.get("namespace"); f.present() {
		m.Namespace = r.name(f)
	}
	if takenPattern.MatchString(m.Collection()) {
		r.problem(root, "the collection %s is where another component keeps its records; choose another name", quote(m.Collection()))
	}
}

func nameOfFolder(file string) (namespace, name string, ok bool) {
	absolute, err := filepath.Abs(file)
	if file == "" || err != nil {
		return "", "", false
	}
	// A folder without a dot is too often "app" or "config" to name a collection after.
	namespace, name, _ = strings.Cut(filepath.Base(filepath.Dir(absolute)), ".")
	return namespace, name, namePattern.MatchString(namespace) && namePattern.MatchString(name)
}

func (r *reader) name(f field) string {
	name, ok := r.text(f)
	if ok {
		r.checkName(f.key, name)
	}
	return name
}

func (r *reader) checkName(at *yaml.Node, name string) {
	if !namePattern.MatchString(name) {
		r.problem(at, `%s is not a valid name; start with a letter and use up to 64 letters, digits, "-" and "_"`, quote(name))
	}
}
