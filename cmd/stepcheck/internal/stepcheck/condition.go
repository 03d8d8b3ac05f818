package stepcheck

import (
	"slices"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// evaluate returns what w knows of r.
func (k *walk) evaluate(w way, r ref) value {
	if i, found := w.find(r); found {
		return w.values[i].value
	}
	switch node := r.node(); node.Kind {
	case outline.Constant:
		return value{constant: node.Text}
	case outline.Sentinel:
		return k.search().sentinel(node.Text, r)
	case outline.Boxed:
		return k.search().boxed(r, r)
	case outline.Not:
		if operand := k.evaluate(w, r.arg(0)); operand.constant != "" {
			return boolean(isZero(operand.constant))
		}
	case outline.Equal:
		return equal(k.evaluate(w, r.arg(0)), k.evaluate(w, r.arg(1)))
	}
	return value{}
}

// isZero takes Nil for the zero of any type, since that is what a field left out of a literal is.
func isZero(constant string) bool {
	return slices.Contains([]string{outline.Nil, outline.False, "0", `""`}, constant)
}

// equal serves both == and errors.Is.
func equal(a, b value) value {
	switch {
	case a.constant != "" && b.constant != "":
		return boolean(a.constant == b.constant || isZero(a.constant) && isZero(b.constant))
	case a.identity != "" && b.identity != "":
		return boolean(a.identity == b.identity)
	case a.nonNil && b.constant == outline.Nil, b.nonNil && a.constant == outline.Nil:
		return boolean(false)
	}
	return value{}
}

// assume returns w as it is after a condition came out as given, and whether it can.
func (k *walk) assume(w way, condition ref, outcome bool) (way, bool) {
	w = k.withSettings(w, condition)
	if known := k.evaluate(w, condition); known.constant != "" {
		return w, isZero(known.constant) != outcome
	}
	switch condition.node().Kind {
	case outline.Not:
		return k.assume(w, condition.arg(0), !outcome)
	case outline.Equal:
		for side := range 2 {
			operand, other := condition.arg(side), k.evaluate(w, condition.arg(1-side))
			w = w.examined(other)
			if outcome && other.constant != "" {
				w = w.with(operand, other)
			} else if other.constant == outline.Nil {
				w = w.with(operand, value{nonNil: true})
			}
		}
	}
	return w.with(condition, boolean(outcome)), true
}

// withSettings adds to w the operands of a condition that were fixed before the
// handler ran, such as a flag that its closure captured.
func (k *walk) withSettings(w way, r ref) way {
	switch r.node().Kind {
	case outline.Not, outline.Equal:
		for _, operand := range r.operands() {
			w = k.withSettings(w, operand)
		}
	case outline.Load, outline.Field, outline.Param:
		setting, ok := k.settings[r]
		if !ok {
			setting = agreed(k.search().origins(r), func(origin ref) value {
				if origin.node().Kind != outline.Constant {
					return value{}
				}
				return value{constant: origin.node().Text}
			})
			k.settings[r] = setting
		}
		if _, known := w.find(r); !known {
			w = w.with(r, setting)
		}
	}
	return w
}

// liveness says, for a block and a node, whether the node's value may still be
// read on entering the block. Ways that differ only in other values can be joined.
type liveness map[[2]int]bool

func live(f *outline.Func) liveness {
	alive, before := liveness{}, predecessors(f)
	var reach func(block, at int)
	reach = func(block, at int) {
		if key := [2]int{block, at}; !alive[key] && f.Nodes[at].Block != block {
			alive[key] = true
			for _, previous := range before[block] {
				reach(previous, at)
			}
		}
	}
	var use func(block, at int)
	use = func(block, at int) {
		switch node := f.Nodes[at]; node.Kind {
		case outline.Constant, outline.Closure, outline.Global, outline.Address:
			return
		case outline.Not, outline.Equal, outline.List:
			for _, operand := range node.Args {
				use(block, operand)
			}
		}
		reach(block, at)
	}
	for _, node := range f.Nodes {
		for i, operand := range node.Args {
			if node.Kind == outline.Merge {
				use(node.From[i], operand)
			} else if node.Kind > outline.Merge && node.Block >= 0 {
				use(node.Block, operand)
			}
		}
	}
	return alive
}
