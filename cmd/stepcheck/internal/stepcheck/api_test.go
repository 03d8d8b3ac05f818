package stepcheck

import (
	"go/types"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	steps "github.com/oncebox/oncebox/step"
)

func TestTheLimitIsTheRuntimes(t *testing.T) {
	t.Parallel()
	if maxChanging != steps.MaxChanging {
		t.Errorf("stepcheck allows %d changing steps, and the runtime %d", maxChanging, steps.MaxChanging)
	}
}

// A binder that is added or renamed would otherwise leave its handlers unchecked, and nothing would fail.
func TestEveryFunctionThatTakesAHandlerIsABinder(t *testing.T) {
	t.Parallel()
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedTypes}, module+"operation", module+"inbox")
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, pkg := range loaded {
		for _, name := range pkg.Types.Scope().Names() {
			f, ok := pkg.Types.Scope().Lookup(name).(*types.Func)
			if !ok || !f.Exported() || f.Signature().Params().Len() == 0 {
				continue
			}
			id, params := pkg.PkgPath+"."+name, f.Signature().Params()
			if !strings.HasPrefix(params.At(params.Len()-1).Type().String(), "func(") {
				continue
			}
			found = append(found, id)
			if at := binders[id].nameAt; at > 0 && params.At(at).Type().String() != "string" {
				t.Errorf("argument %d of %s is no name", at, id)
			}
		}
	}
	slices.Sort(found)
	if known := slices.Sorted(maps.Keys(binders)); !slices.Equal(found, known) {
		t.Errorf("these take a handler:\n%q\nand these are binders:\n%q", found, known)
	}
}
