package stepcheck

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/tools/go/analysis"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
	"github.com/oncebox/oncebox/manifest"
)

// manifests reads each manifest once.
type manifests struct {
	folder  string // of the package being checked
	flagged []*manifest.Manifest
	loaded  map[string]*manifest.Manifest
}

func newManifests(pass *analysis.Pass) manifests {
	return manifests{folder: filepath.Dir(pass.Fset.Position(pass.Files[0].Package).Filename), loaded: map[string]*manifest.Manifest{}}
}

// ModuleRoot returns the nearest folder at or above folder that has a go.mod, or else folder.
func ModuleRoot(folder string) string {
	for at := folder; at != filepath.Dir(at); at = filepath.Dir(at) {
		if _, err := os.Stat(filepath.Join(at, "go.mod")); err == nil {
			return at
		}
	}
	return folder
}

func within(folder, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(folder, path)
}

func (c *checker) loadFlagged(paths string) error {
	if c.pass.Module != nil && c.pass.Module.Version != "" {
		return nil // a dependency has another root, and is not what the flag is about
	}
	for path := range strings.FieldsFuncSeq(paths, func(r rune) bool { return r == ',' }) {
		m, err := manifest.Load(within(ModuleRoot(c.folder), strings.TrimSpace(path)))
		if err != nil {
			return fmt.Errorf("-manifest: %w", err)
		}
		c.flagged = append(c.flagged, m)
	}
	return nil
}

// load returns the manifests that there are at some paths. One that is wrong is
// left out: the service reports that itself, and may be a test of just that.
func (m *manifests) load(paths ...string) (found []*manifest.Manifest) {
	for _, path := range paths {
		if _, tried := m.loaded[path]; !tried {
			m.loaded[path], _ = manifest.Load(path)
		}
		if m.loaded[path] != nil {
			found = append(found, m.loaded[path])
		}
	}
	return found
}

// declarations returns what each manifest that b's component may have says of
// b, which is nil where it does not list b. With none, nothing is known.
func (c *checker) declarations(b *binding) (declared []*manifest.Operation) {
	editedInCode := len(c.stores[stepsField])+len(c.stores[operationsField]) > 0
	if b.name == "" || b.callback || editedInCode {
		return nil
	}
	trace := manifestTrace{checker: c, search: c.search()}
	trace.component(b.component)
	if !trace.lost {
		for _, m := range trace.found {
			declared = append(declared, m.Operations[b.name])
		}
		return declared
	}
	// These may be another component's, so they count only if they list the operation.
	guesses := [][]*manifest.Manifest{c.flagged}
	if !trace.composed {
		guesses = append(guesses, c.load(filepath.Dir(b.call.node().Pos.Filename)))
	}
	for _, candidates := range guesses {
		for _, m := range candidates {
			if operation := m.Operations[b.name]; operation != nil {
				declared = append(declared, operation)
			}
		}
		if declared != nil {
			break
		}
	}
	return declared
}

// refusals returns the codes that b's operation is known to declare.
func (c *checker) refusals(b *binding) []string {
	declared := c.declarations(b)
	if len(declared) == 0 || slices.ContainsFunc(declared, func(o *manifest.Operation) bool { return o == nil || len(o.Errors) == 0 }) {
		return nil
	}
	return declared[0].Errors
}

// manifestTrace follows a component back to the text of its manifest.
type manifestTrace struct {
	checker *checker
	*search
	found []*manifest.Manifest
	// lost means that some origin is unknown, and composed that it is a text rather than a file.
	lost, composed bool
}

func (t *manifestTrace) add(found ...*manifest.Manifest) {
	t.found, t.lost = append(t.found, found...), t.lost || len(found) == 0
}

func (t *manifestTrace) component(r ref) {
	for _, component := range orUnknown(t.objects(r)) {
		made := t.maker(component)
		if made.id != newComponent {
			t.add()
			continue
		}
		for _, m := range orUnknown(t.objects(made.args[1])) {
			switch made := t.maker(m); made.id {
			case manifestLoad:
				t.file(made.args[0])
			case manifestParse:
				t.contents(made.args[0])
			default:
				t.add()
			}
		}
	}
}

// file tries a relative path from the folders that a program is usually run in.
func (t *manifestTrace) file(path ref) {
	text := t.text(path)
	if text == "" {
		t.add()
		return
	}
	folder := t.checker.folder
	if path.Pos.IsValid() {
		folder = filepath.Dir(path.Pos.Filename)
	}
	t.add(t.checker.load(within(folder, text), within(ModuleRoot(folder), text))...)
}

func (t *manifestTrace) contents(r ref) {
	for _, origin := range orUnknown(t.objects(r)) {
		switch made := t.maker(origin); {
		case origin.node().Kind == outline.Embedded:
			t.add(t.checker.load(origin.node().Text)...)
		case made.id == "os.ReadFile":
			t.file(made.args[0])
		case made.id == "embed.FS.ReadFile" && t.text(made.args[1]) != "":
			for _, folder := range orUnknown(t.objects(made.args[0])) {
				t.add(t.checker.load(filepath.Join(folder.node().Text, t.text(made.args[1])))...)
			}
		default:
			if m, err := manifest.Parse([]byte(t.text(origin))); err == nil {
				t.add(m)
			} else {
				t.lost, t.composed = true, true
			}
		}
	}
}
