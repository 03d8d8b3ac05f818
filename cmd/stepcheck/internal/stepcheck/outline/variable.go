package outline

import (
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// usage is what is done with the address of a local variable.
type usage struct {
	stores []*ssa.Store
	shared bool // a closure writes it
	leaks  bool // the address goes where it cannot be followed
	lent   bool // the address is returned, or is the receiver of a method
}

func (u *usage) scan(address ssa.Value, inClosure bool) {
	for _, use := range *address.Referrers() {
		switch use := use.(type) {
		case *ssa.UnOp:
		case *ssa.FieldAddr:
			u.scan(use, inClosure)
		case *ssa.Store:
			if use.Addr != address {
				u.lent = true
				continue
			}
			u.stores = append(u.stores, use)
			u.shared = u.shared || inClosure
		case *ssa.MakeClosure:
			f := use.Fn.(*ssa.Function)
			for i, captured := range use.Bindings {
				if captured == address && f.Parent() != nil {
					u.scan(f.FreeVars[i], inClosure || !isLoopBody(f))
				}
			}
			u.lent = u.lent || f.Parent() == nil
		case *ssa.Return:
			u.lent = true
		case ssa.CallInstruction:
			call := use.Common()
			receiver := call.Signature().Recv() != nil && len(call.Args) > 0 && call.Args[0] == address
			u.lent, u.leaks = true, u.leaks || !receiver
		default:
			u.leaks = true
		}
	}
}

func usageOf(variable *ssa.Alloc) (u usage) {
	u.scan(variable, false)
	return u
}

func (l *lowering) variable(variable *ssa.Alloc) int {
	u, t := usageOf(variable), pointee(variable.Type())
	node := Node{Kind: Variable, Exposed: u.leaks || u.shared}
	if _, basic := t.Underlying().(*types.Basic); (basic || isError(t)) && !u.leaks && !u.lent {
		node.Text = constantText(ssa.NewConst(nil, t))
	}
	return l.act(node)
}

func (l *lowering) load(load *ssa.UnOp) int {
	if global, ok := load.X.(*ssa.Global); ok && isError(load.Type()) {
		return l.add(Node{Kind: Sentinel, Text: global.String(), Pos: l.fset.Position(load.Pos())})
	}
	if at, ok := l.unchanged(load.X); ok {
		return at
	}
	return l.act(Node{Kind: Load, Args: l.values(load.X)})
}

// unchanged reads through an address inside a parameter that is never assigned to.
// SSA keeps one in memory as soon as a field is selected or a closure captures it.
func (l *lowering) unchanged(address ssa.Value) (int, bool) {
	switch address := address.(type) {
	case *ssa.FieldAddr:
		if owner, ok := l.unchanged(address.X); ok {
			return l.intern(Field, fieldID(address.X.Type(), address.Field), owner), true
		}
	case *ssa.Alloc:
		if u := usageOf(address); len(u.stores) == 1 && !u.leaks && !u.lent && u.stores[0].Addr == address {
			if param, ok := u.stores[0].Val.(*ssa.Parameter); ok && param.Pos() == address.Pos() {
				return l.value(param), true
			}
		}
	}
	return 0, false
}
