package outline

import (
	"go/token"
	"go/types"

	"golang.org/x/tools/go/ssa"
)

// lowering turns one SSA function into a Func.
type lowering struct {
	*Func
	fset     *token.FileSet
	nodes    map[ssa.Value]int
	interned map[pure]int
	block    int // the one being filled
}

// loop holds the blocks at which a range-over-func loop's body goes on and leaves.
type loop struct{ head, after int }

func lower(f *ssa.Function) *Func {
	l := &lowering{
		Func: &Func{ID: ssaID(f), Params: len(f.Params)},
		fset: f.Prog.Fset, nodes: map[ssa.Value]int{}, interned: map[pure]int{}, block: -1,
	}
	if syntax := f.Syntax(); syntax != nil {
		l.Pos, l.End = l.fset.Position(syntax.Pos()), l.fset.Position(syntax.End())
	}
	for i, param := range f.Params {
		l.nodes[param] = l.add(Node{Kind: Param, Index: i})
	}
	for i, variable := range f.FreeVars {
		l.nodes[variable] = l.add(Node{Kind: Captured, Index: i})
	}
	l.body(f, nil)
	return l.Func
}

// body lowers f's blocks and returns the first.
func (l *lowering) body(f *ssa.Function, within *loop) int {
	first := len(l.Blocks)
	l.Blocks = append(l.Blocks, make([]Block, len(f.Blocks))...)
	last := make([]int, len(f.Blocks)) // a loop splits the block that holds it
	var merges []*ssa.Phi
	for _, block := range f.DomPreorder() {
		l.block = first + block.Index
		for _, instruction := range block.Instrs {
			if merge, ok := instruction.(*ssa.Phi); ok {
				merges = append(merges, merge)
			}
			l.instruction(instruction, within)
		}
		last[block.Index] = l.block
		for _, next := range block.Succs {
			l.link(l.block, first+next.Index)
		}
	}
	for _, merge := range merges {
		args := l.values(merge.Edges...)
		node := &l.Nodes[l.nodes[merge]]
		node.Args = args
		for _, before := range merge.Block().Preds {
			node.From = append(node.From, last[before.Index])
		}
	}
	return first
}

func (l *lowering) instruction(instruction ssa.Instruction, within *loop) {
	switch i := instruction.(type) {
	case *ssa.Call:
		l.call(Call, i)
	case *ssa.Go:
		l.call(Go, i)
	case *ssa.Defer:
		l.call(Defer, i)
	case *ssa.RunDefers:
		l.act(Node{Kind: Unwind})
	case *ssa.Store:
		l.act(Node{Kind: Store, Args: l.values(i.Addr, i.Val)})
	case *ssa.MapUpdate:
		// Maps are not followed, so this only shows that what holds the map has changed.
		if holder, ok := i.Map.(*ssa.UnOp); ok && holder.Op == token.MUL {
			l.act(Node{Kind: Store, Args: []int{l.value(holder.X), l.add(Node{})}})
		}
	case *ssa.If:
		l.act(Node{Kind: Branch, Args: l.values(i.Cond)})
	case *ssa.Return:
		switch {
		case within == nil:
			l.act(Node{Kind: Return, Args: l.values(i.Results...)})
		case l.Nodes[l.value(i.Results[0])].Text == True:
			l.link(l.block, within.head)
		default:
			l.link(l.block, within.after)
		}
	case *ssa.TypeAssert:
		l.nodes[i] = 1 + l.actCall(Node{Kind: Call, Index: 2, Predicate: true, Args: []int{l.intern(Closure, TypeAssertion), l.value(i.X)}})
	case ssa.Value:
		l.nodes[i] = l.compute(i)
	}
}

func (l *lowering) call(kind Kind, instruction ssa.CallInstruction) {
	common := instruction.Common()
	callee := l.value(common.Value)
	if common.IsInvoke() {
		callee = l.add(Node{Kind: Method, Text: common.Method.Name(), Args: []int{callee}})
	}
	results := common.Signature().Results()
	call := l.actCall(Node{
		Kind: kind, Args: append([]int{callee}, l.values(common.Args...)...), Index: results.Len(), Pos: l.fset.Position(common.Pos()),
		Predicate: results.Len() > 0 && types.Identical(results.At(results.Len()-1).Type(), types.Typ[types.Bool]),
		Fallible:  results.Len() > 0 && isError(results.At(results.Len()-1).Type()),
	})
	if value := instruction.Value(); value != nil {
		l.nodes[value] = call + min(1, results.Len())
	}
	if len(common.Args) == 1 {
		if closure, ok := common.Args[0].(*ssa.MakeClosure); ok && isLoopBody(closure.Fn.(*ssa.Function)) {
			l.inlineLoop(closure)
		}
	}
}

func (l *lowering) actCall(node Node) int {
	call := l.act(node)
	for i := range node.Index {
		l.add(Node{Kind: Result, Index: i, Args: []int{call}})
	}
	return call
}

// inlineLoop puts the body of a range-over-func loop back in its function, as a loop like any other.
func (l *lowering) inlineLoop(closure *ssa.MakeClosure) {
	f := closure.Fn.(*ssa.Function)
	for i, variable := range f.FreeVars {
		l.nodes[variable] = l.value(closure.Bindings[i])
	}
	around := loop{head: len(l.Blocks), after: len(l.Blocks) + 1}
	l.Blocks = append(l.Blocks, Block{}, Block{})
	l.link(l.block, around.head)
	l.block = around.head
	for _, param := range f.Params {
		l.nodes[param] = l.add(Node{})
	}
	l.link(around.head, l.body(f, &around))
	l.link(around.head, around.after)
	l.block = around.after
}

func (l *lowering) link(from, to int) { l.Blocks[from].Next = append(l.Blocks[from].Next, to) }

func (l *lowering) add(node Node) int {
	node.Block = l.block
	l.Nodes = append(l.Nodes, node)
	return len(l.Nodes) - 1
}

func (l *lowering) act(node Node) int {
	at := l.add(node)
	l.Blocks[l.block].Nodes = append(l.Blocks[l.block].Nodes, at)
	return at
}
