package manifest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// includeKey is Toa's addition to YAML. It merges the files that its value matches into the mapping that holds it.
const includeKey = "<assign"

// MaxIncludes is how many files a manifest or a context may include. A file counts each time it is included.
const MaxIncludes = 100

// expandIncludes replaces each include under node with what it includes. The
// chain lists the files being read, relative to the folder of the first.
func (r *reader) expandIncludes(node *yaml.Node, chain []string, depth int, anchored bool) {
	anchored = anchored || node.Anchor != ""
	for _, child := range node.Content {
		r.expandIncludes(child, chain, depth+1, anchored)
	}
	for at := 0; node.Kind == yaml.MappingNode && at < len(node.Content); at += 2 {
		key, value := node.Content[at], resolve(node.Content[at+1])
		switch name := resolve(key).Value; {
		case name == includeKey && anchored:
			// Each alias would repeat the files, unseen by the limit on aliases.
			r.problem(key, "%q cannot be used inside an anchor; write the values here", includeKey)
		case name == includeKey:
			node.Content = slices.Delete(node.Content, at, at+2)
			for _, included := range r.included(field{name, key, value}, chain, depth) {
				node.Content = r.mergedDeeply(field{name, key, node}, field{name, key, included}).Content
			}
			return
		case strings.HasPrefix(name, includeKey+"@"):
			r.problem(key, "%s would be ignored; include the file everywhere, and put the environment on the keys in it", quote(name))
		}
	}
}

// included returns the mappings in the files that an include matches.
func (r *reader) included(f field, chain []string, depth int) (mappings []*yaml.Node) {
	pattern, ok := r.text(f)
	if !ok {
		return nil
	}
	names, err := r.match(pattern, chain[len(chain)-1])
	if err != nil {
		r.problem(f.key, "%s: %s %v", includeKey, quote(pattern), err)
	}
	for _, name := range names {
		if slices.Contains(chain, name) {
			r.problem(f.key, "%s: %s includes itself", includeKey, quote(name))
			continue
		}
		if r.includes++; r.includes > MaxIncludes {
			r.problem(f.key, "%s: more than %d files are included; join some", includeKey, MaxIncludes)
			break
		}
		data, err := r.readInFolder(name)
		if err != nil {
			r.problem(f.key, "%s: cannot read %s: %v", includeKey, quote(name), err)
		} else if root := r.includedFile(name, data, depth); root != nil {
			r.expandIncludes(root, append(chain, name), depth, false)
			mappings = append(mappings, root)
		}
	}
	return mappings
}

// includedFile parses a file as if it stood at a depth, and has problems with its values reported under its own name.
func (r *reader) includedFile(name string, data []byte, depth int) *yaml.Node {
	other := newReader(filepath.Join(filepath.Dir(r.file), name))
	other.aliased, other.depth = r.aliased, depth
	root := other.mappingIn(data)
	r.aliased, r.problems = other.aliased, append(r.problems, other.problems...)
	var mark func(*yaml.Node)
	mark = func(node *yaml.Node) {
		r.fileOf[node] = other.file
		for _, child := range node.Content {
			mark(child)
		}
	}
	if root != nil {
		mark(root)
	}
	return root
}

// match returns the files that a pattern in the file called from stands for.
func (r *reader) match(pattern, from string) ([]string, error) {
	joined := path.Join(path.Dir(from), pattern)
	switch {
	case r.file == "":
		return nil, errors.New("cannot be read, since a manifest parsed from bytes has no folder; use Load, or write the values here")
	case path.IsAbs(pattern) || !fs.ValidPath(joined):
		return nil, errors.New("is outside the file's folder; move it there")
	case strings.Contains(pattern, "**") || strings.ContainsAny(pattern, `{(!\`):
		return nil, errors.New("is not supported; use only /, *, ? and [a-z] in a pattern")
	}
	folder, err := os.OpenRoot(filepath.Dir(r.file))
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Close() }()
	names, err := fs.Glob(folder.FS(), joined)
	// As in a shell, a wildcard passes over hidden files, such as an editor's copies.
	names = slices.DeleteFunc(names, func(name string) bool {
		return name != joined && (name == from || strings.HasPrefix(path.Base(name), ".") && !strings.HasPrefix(path.Base(joined), "."))
	})
	if err == nil && len(names) == 0 {
		err = errors.New("matches no file in the folder; correct or remove it")
	}
	return names, err
}

// mergedDeeply returns a mapping with the fields of two. It refuses a key that
// they give different values, since whichever lost would be ignored in silence.
func (r *reader) mergedDeeply(own, included field) *yaml.Node {
	merged := &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: own.value.Line}
	positions := map[string]int{}
	for _, f := range append(r.mapping(own), r.mapping(included)...) {
		at, repeated := positions[f.name]
		if !repeated {
			positions[f.name] = len(merged.Content)
			merged.Content = append(merged.Content, f.key, f.value)
			continue
		}
		switch first := (field{f.name, merged.Content[at], merged.Content[at+1]}); {
		case first.value.Kind == yaml.MappingNode && f.value.Kind == yaml.MappingNode:
			merged.Content[at+1] = r.mergedDeeply(first, f)
		case first.value.Kind != yaml.ScalarNode || f.value.Kind != yaml.ScalarNode || first.value.Value != f.value.Value:
			r.problem(f.key, "%s is also stated in %s on line %d, and one would hide the other; keep one", quote(f.name), r.fileAt(first.key), first.key.Line)
		}
	}
	return merged
}
