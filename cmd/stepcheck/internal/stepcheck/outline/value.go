package outline

import (
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// pure identifies a value that is the same wherever it is computed. Sharing its
// node lets a way see that two conditions ask the same question.
type pure struct {
	kind Kind
	text string
	x, y int
}

func (l *lowering) intern(kind Kind, text string, args ...int) int {
	var padded [2]int
	copy(padded[:], args)
	key := pure{kind, text, padded[0], padded[1]}
	if at, ok := l.interned[key]; ok {
		return at
	}
	at := l.add(Node{Kind: kind, Text: text, Args: args})
	l.interned[key] = at
	l.Nodes[at].Block = -1
	for _, arg := range args {
		switch block := l.Nodes[arg].Block; {
		case block < 0:
		case l.Nodes[at].Block < 0:
			l.Nodes[at].Block = block
		default:
			l.Nodes[at].Block = l.block // either operand may change without the other
			delete(l.interned, key)
		}
	}
	return at
}

func (l *lowering) values(values ...ssa.Value) []int {
	nodes := make([]int, len(values))
	for i, value := range values {
		nodes[i] = l.value(value)
	}
	return nodes
}

func (l *lowering) value(value ssa.Value) int {
	if at, ok := l.nodes[value]; ok {
		return at
	}
	switch v := value.(type) {
	case *ssa.Const:
		return l.intern(Constant, constantText(v))
	case *ssa.Global:
		return l.intern(Global, v.String())
	case *ssa.Function:
		return l.intern(Closure, ssaID(v))
	case *ssa.Builtin:
		return l.intern(Closure, v.Name())
	}
	return l.add(Node{})
}

func constantText(c *ssa.Const) string {
	if c.Value == nil {
		return Nil
	}
	return c.Value.ExactString()
}

// compute lowers an instruction that gives a value.
func (l *lowering) compute(value ssa.Value) int {
	switch v := value.(type) {
	case *ssa.Alloc:
		return l.variable(v)
	case *ssa.Phi:
		return l.act(Node{Kind: Merge})
	case *ssa.ChangeType:
		return l.value(v.X)
	case *ssa.ChangeInterface:
		return l.value(v.X)
	case *ssa.Convert:
		return l.value(v.X)
	case *ssa.MakeInterface:
		return l.add(Node{Kind: Boxed, Text: typeID(v.X.Type()), Args: l.values(v.X), Pos: l.fset.Position(v.X.Pos())})
	case *ssa.MakeClosure:
		return l.closure(v)
	case *ssa.FieldAddr:
		return l.intern(Address, fieldID(v.X.Type(), v.Field), l.value(v.X))
	case *ssa.Field:
		return l.intern(Field, fieldID(v.X.Type(), v.Field), l.value(v.X))
	case *ssa.Extract:
		if first := l.value(v.Tuple); l.Nodes[first].Kind == Result {
			return first + v.Index
		}
	case *ssa.Slice:
		if elements, ok := literalElements(v); ok {
			return l.add(Node{Kind: List, Args: l.values(elements...)})
		}
	case *ssa.BinOp:
		if v.Op == token.EQL {
			return l.intern(Equal, "", l.values(v.X, v.Y)...)
		}
		if v.Op == token.NEQ {
			return l.intern(Not, "", l.intern(Equal, "", l.values(v.X, v.Y)...))
		}
	case *ssa.UnOp:
		if v.Op == token.NOT {
			return l.intern(Not, "", l.value(v.X))
		}
		if v.Op == token.MUL {
			return l.load(v)
		}
	}
	return l.add(Node{})
}

func (l *lowering) closure(closure *ssa.MakeClosure) int {
	f := closure.Fn.(*ssa.Function)
	method, bound := f.Object().(*types.Func)
	switch {
	case isLoopBody(f):
		return l.add(Node{})
	case !bound:
		return l.add(Node{Kind: Closure, Text: ssaID(f), Args: l.values(closure.Bindings...)})
	case types.IsInterface(closure.Bindings[0].Type()):
		return l.add(Node{Kind: Method, Text: method.Name(), Args: l.values(closure.Bindings...)})
	}
	return l.add(Node{Kind: Bound, Text: funcID(method), Args: l.values(closure.Bindings...)})
}

func fieldID(owner types.Type, index int) string {
	if fields, ok := pointee(owner.Underlying()).Underlying().(*types.Struct); ok {
		return typeID(owner) + "." + fields.Field(index).Name()
	}
	return ""
}

// literalElements returns what a slice literal, or a variadic call, lists.
func literalElements(slice *ssa.Slice) (elements []ssa.Value, ok bool) {
	array, ok := slice.X.(*ssa.Alloc)
	if !ok || array.Comment != "varargs" && array.Comment != "slicelit" {
		return nil, false
	}
	for _, use := range *array.Referrers() {
		if address, ok := use.(*ssa.IndexAddr); ok {
			for _, use := range *address.Referrers() {
				if store, ok := use.(*ssa.Store); ok {
					elements = append(elements, store.Val)
				}
			}
		}
	}
	return elements, true
}
