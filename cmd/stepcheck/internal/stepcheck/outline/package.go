package outline

import (
	"go/ast"
	"go/types"
	"path/filepath"
	"strings"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/ssa"
)

// Build outlines the package's initializer, each declared function that keep
// accepts, and the literals inside them.
func Build(pass *analysis.Pass, keep func(*types.Func) bool) []*Func {
	// The buildssa analyzer would do this for every dependency, wanted or not.
	program := ssa.NewProgram(pass.Fset, 0)
	for _, imported := range pass.Pkg.Imports() {
		program.CreatePackage(imported, nil, nil, true)
	}
	pkg := program.CreatePackage(pass.Pkg, pass.Files, pass.TypesInfo, false)
	pkg.Build()

	var funcs []*Func
	var add func(*ssa.Function)
	add = func(f *ssa.Function) {
		if len(f.Blocks) > 0 && !isLoopBody(f) {
			funcs = append(funcs, lower(f))
		}
		for _, literal := range f.AnonFuncs {
			add(literal)
		}
	}
	add(pkg.Func("init"))
	for _, file := range pass.Files {
		for _, declaration := range file.Decls {
			switch d := declaration.(type) {
			case *ast.FuncDecl:
				if object, ok := pass.TypesInfo.Defs[d.Name].(*types.Func); ok && d.Name.Name != "_" && keep(object) {
					add(program.FuncValue(object))
				}
			case *ast.GenDecl:
				embed(pass, d, &lowering{Func: funcs[0]})
			}
		}
	}
	return funcs
}

// embed adds to the initializer what go:embed puts in the declared variables.
func embed(pass *analysis.Pass, declaration *ast.GenDecl, initializer *lowering) {
	for _, spec := range declaration.Specs {
		variable, ok := spec.(*ast.ValueSpec)
		if !ok {
			continue
		}
		pattern := embedPattern(declaration.Doc) + embedPattern(variable.Doc)
		if pattern == "" {
			continue
		}
		object := pass.TypesInfo.Defs[variable.Names[0]]
		path := filepath.Dir(pass.Fset.Position(variable.Pos()).Filename)
		if typeID(object.Type()) != "embed.FS" {
			path = filepath.Join(path, pattern)
		}
		address := initializer.add(Node{Kind: Global, Text: objectID(object)})
		initializer.add(Node{Kind: Store, Args: []int{address, initializer.add(Node{Kind: Embedded, Text: path})}})
	}
}

func embedPattern(comments *ast.CommentGroup) string {
	if comments == nil {
		return ""
	}
	for _, comment := range comments.List {
		if pattern, ok := strings.CutPrefix(comment.Text, "//go:embed "); ok {
			return strings.Trim(pattern, " \t\"`")
		}
	}
	return ""
}

func ssaID(f *ssa.Function) string {
	if parent := f.Parent(); parent != nil {
		return ssaID(parent) + f.Name()[strings.LastIndex(f.Name(), "$"):]
	}
	// A package may declare any number of init functions, which SSA numbers.
	if object, ok := f.Object().(*types.Func); ok && !strings.HasPrefix(f.Name(), "init#") {
		return funcID(object)
	}
	return f.String()
}

// isLoopBody recognises the function that SSA makes of the body of a range-over-func loop.
func isLoopBody(f *ssa.Function) bool {
	_, ok := f.Syntax().(*ast.RangeStmt)
	return ok
}
