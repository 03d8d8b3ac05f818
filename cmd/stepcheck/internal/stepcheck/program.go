package stepcheck

import (
	"go/token"
	"slices"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// program indexes the outlines of a package and of everything it imports.
type program struct {
	funcs map[string]*outline.Func
	// roots holds, for each function, the frame that stands for any call of it.
	roots map[string]*frame
	// callers and closures are by the function called or made.
	callers, closures map[string][]ref
	// mentions holds the functions that name a function, or an interface's method.
	mentions map[string][]string
	// stores is by the package variable at the root of the address, and by its last field.
	stores map[string][]store
	// lent holds the package variables whose address is given away, as to flag.StringVar.
	lent   map[string]bool
	frames int
}

// frame is a function as reached through one chain of calls.
type frame struct {
	*outline.Func
	id int
	// call is zero, and args are unknown, in a frame that stands for any call.
	call     ref
	args     []ref
	captured []ref
	depth    int
	children map[entry]*frame
}

type entry struct {
	node   int
	callee string
}

// ref is a node in one frame.
type ref struct {
	*frame
	at int
}

var (
	placeholders = &frame{Func: &outline.Func{Nodes: []outline.Node{{Kind: outline.Unknown}, {Kind: outline.Constant, Text: outline.Nil}}}}
	unknown      = ref{placeholders, 0}
	zero         = ref{placeholders, 1}
)

func (r ref) node() *outline.Node { return &r.Nodes[r.at] }
func (r ref) arg(i int) ref       { return ref{r.frame, r.node().Args[i]} }

func (r ref) operands() []ref {
	operands := make([]ref, len(r.node().Args))
	for i := range operands {
		operands[i] = r.arg(i)
	}
	return operands
}

// trail returns r's position and those of the calls that lead to it, innermost first.
func (r ref) trail() (positions []token.Position) {
	for ; r.frame != nil; r = r.call {
		if position := r.node().Pos; position.IsValid() {
			positions = append(positions, position)
		}
	}
	return positions
}

// place splits an address into what it starts from and the fields selected, outermost first.
func (r ref) place() (root ref, fields []string) {
	for r.node().Kind == outline.Address {
		fields = slices.Insert(fields, 0, r.node().Text)
		r = r.arg(0)
	}
	return r, fields
}

type store struct {
	root, value ref
	fields      []string
}

func storeAt(r ref) store {
	root, fields := r.arg(0).place()
	return store{root, r.arg(1), fields}
}

func newProgram(units []unit) *program {
	p := &program{
		funcs: map[string]*outline.Func{}, roots: map[string]*frame{}, callers: map[string][]ref{},
		closures: map[string][]ref{}, stores: map[string][]store{}, lent: map[string]bool{}, mentions: map[string][]string{},
	}
	for _, u := range units {
		for _, f := range u.Funcs {
			root := p.newFrame(f)
			p.funcs[f.ID], p.roots[f.ID] = f, root
			for at := range f.Nodes {
				p.index(ref{root, at})
			}
		}
	}
	return p
}

func (p *program) index(r ref) {
	switch node := r.node(); node.Kind {
	case outline.Closure:
		p.closures[node.Text] = append(p.closures[node.Text], r)
		fallthrough
	case outline.Bound, outline.Method:
		p.mentions[node.Text] = append(p.mentions[node.Text], r.ID)
	case outline.Store:
		s := storeAt(r)
		if root := s.root.node(); root.Kind == outline.Global {
			p.stores[root.Text] = append(p.stores[root.Text], s)
		}
		if len(s.fields) > 0 {
			last := s.fields[len(s.fields)-1]
			p.stores[last] = append(p.stores[last], s)
		}
	case outline.Call, outline.Boxed:
		if callee := r.arg(0).node(); node.Kind == outline.Call && callee.Kind == outline.Closure {
			p.callers[callee.Text] = append(p.callers[callee.Text], r)
		}
		for _, operand := range r.operands() {
			if root, _ := operand.place(); root.node().Kind == outline.Global {
				p.lent[root.node().Text] = true
			}
		}
	}
}

func (p *program) newFrame(f *outline.Func) *frame {
	p.frames++
	return &frame{Func: f, id: p.frames, children: map[entry]*frame{}}
}

// target is a function about to be called.
type target struct {
	id             string
	args, captured []ref
}

// enter returns the frame of t as called at call. It is nil for a function with no outline, and past MaxDepth.
func (p *program) enter(call ref, t target) *frame {
	f, key := p.funcs[t.id], entry{call.at, t.id}
	if f == nil || call.depth >= MaxDepth {
		return nil
	}
	if call.children[key] == nil {
		child := p.newFrame(f)
		child.call, child.args, child.captured, child.depth = call, t.args, t.captured, call.depth+1
		call.children[key] = child
	}
	return call.children[key]
}

// activation returns the outermost call of the function that is under way in f, and how many are.
func (f *frame) activation(id string) (outermost *frame, count int) {
	for ; f != nil; f = f.call.frame {
		if f.ID == id {
			outermost = f
			count++
		}
	}
	return outermost, count
}
