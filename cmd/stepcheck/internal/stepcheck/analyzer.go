// Package stepcheck finds, before a service runs, the misuses of durable steps
// that would otherwise stop a run after a provider has already acted.
//
// Each package is reduced to an outline, which its importers get as a fact. From
// every call that binds a handler, a walk follows each way through the handler
// and its callees, and a search traces steps, providers, functions and manifests
// back to where they were made. Both give up towards silence: a finding rests
// only on what is known.
package stepcheck

import (
	"go/types"
	"slices"
	"strings"
	"sync"

	"golang.org/x/tools/go/analysis"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// Past any of these limits the rest is left unexamined.
const (
	MaxDepth  = 64      // calls inside calls
	MaxWays   = 256     // different ways that reach one point
	MaxBlocks = 200_000 // blocks entered by all the ways of one handler, or calls followed from one function to its bindings
	MaxSearch = 10_000  // values visited to trace one value
)

const doc = `check how operations use durable steps

It follows each handler through the functions that it calls, and reports more
than 8 changing steps on one path, a step in a loop or a goroutine, an unkeyed
or large-output step beside other changing steps, a step in an operation that
does not declare "steps: true", and a failure after a step has taken effect.
Decline the last with a comment: ` + directive + ` <reason>`

// New returns the analyzer.
func New() *analysis.Analyzer {
	analyzer := &analysis.Analyzer{Name: "stepcheck", Doc: doc, FactTypes: []analysis.Fact{new(units)}}
	flagged := analyzer.Flags.String("manifest", "",
		"comma-separated `paths`, absolute or from the module's root, of manifests that the code does not name")
	analyzer.Run = func(pass *analysis.Pass) (any, error) { return nil, run(pass, *flagged) }
	return analyzer
}

// unit is what importers need of one package.
type unit struct {
	Path  string
	Funcs []*outline.Func
	// UsesOncebox is false for a package that can only pass steps along.
	UsesOncebox bool
	Declined    []line
	// Reported holds the keys of its findings, which importers do not repeat.
	Reported []string
}

// units is the fact: a package and all below it, since go vet hands over the facts of direct imports only.
type units struct{ All []unit }

func (*units) AFact() {}

func run(pass *analysis.Pass, flagged string) error {
	if len(pass.Files) == 0 || isRuntime(pass.Pkg.Path()) {
		return nil
	}
	below, own := imported(pass), unit{Path: pass.Pkg.Path()}
	own.UsesOncebox = slices.ContainsFunc(below, func(u unit) bool { return u.UsesOncebox }) ||
		slices.ContainsFunc(pass.Pkg.Imports(), func(p *types.Package) bool { return isRuntime(p.Path()) })
	if !own.UsesOncebox {
		// Such a package of the user's own may still embed a manifest, or call a function that it is given.
		if pass.Module != nil && pass.Module.Path != "" && pass.Module.Version == "" {
			own.Funcs = outline.Build(pass, takesFunction)
			pass.ExportPackageFact(&units{append(below, own)})
		}
		return nil
	}
	own.Funcs, own.Declined = outline.Build(pass, func(*types.Func) bool { return true }), declined(pass)
	c := newChecker(pass, append(below, own))
	if err := c.loadFlagged(flagged); err != nil {
		return err
	}
	c.checkBindings(own.Funcs)
	own.Reported = c.reported[c.inherited:]
	pass.ExportPackageFact(&units{append(below, own)})
	return nil
}

func imported(pass *analysis.Pass) (all []unit) {
	seen := map[string]bool{}
	for _, pkg := range pass.Pkg.Imports() {
		var fact units
		pass.ImportPackageFact(pkg, &fact)
		for _, u := range fact.All {
			if !seen[u.Path] {
				seen[u.Path] = true
				all = append(all, u)
			}
		}
	}
	slices.SortFunc(all, func(a, b unit) int { return strings.Compare(a.Path, b.Path) })
	return all
}

func takesFunction(f *types.Func) bool {
	for param := range f.Signature().Params().Variables() {
		t := param.Type().Underlying()
		if list, ok := t.(*types.Slice); ok {
			t = list.Elem().Underlying()
		}
		if _, ok := t.(*types.Signature); ok {
			return true
		}
	}
	return false
}

// checker checks the bindings that one package makes, itself or through its imports.
type checker struct {
	*program
	findings
	manifests
	liveness map[*outline.Func]liveness
	relevant func() map[string]bool
}

func newChecker(pass *analysis.Pass, all []unit) *checker {
	p := newProgram(all)
	return &checker{
		program: p, findings: newFindings(pass, all), manifests: newManifests(pass),
		liveness: map[*outline.Func]liveness{}, relevant: sync.OnceValue(p.mattering),
	}
}
