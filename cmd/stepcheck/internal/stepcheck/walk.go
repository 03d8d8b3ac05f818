package stepcheck

import (
	"slices"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// walk follows every way through one handler and the functions that it calls.
// Along a way it knows which errors are nil and how conditions came out, so it
// takes no branch that contradicts one already taken.
type walk struct {
	*checker
	binding    *binding
	handler    *frame
	budget     int
	goroutines int // how many have been entered
	targets    map[ref]target
	declared   map[ref][]value // the failures of each step's function
	settings   map[ref]value
	first      *made
	// sending marks the walk of a step's own function rather than a handler.
	sending bool
}

func (c *checker) newWalk(b *binding, handler *frame) *walk {
	return &walk{
		checker: c, binding: b, handler: handler, budget: MaxBlocks, targets: map[ref]target{},
		declared: map[ref][]value{}, settings: map[ref]value{},
	}
}

// exit is a way that has returned from a function.
type exit struct {
	way
	results []value
}

// err returns the last result, which is a handler's error.
func (e exit) err() value { return e.results[len(e.results)-1] }

type arrival struct {
	way
	from, block int
}

// function follows w through f.
func (k *walk) function(f *frame, w way) (exits []exit) {
	for i, arg := range f.args[:min(len(f.args), f.Params)] {
		w = w.with(ref{f, i}, k.evaluate(w, arg))
	}
	seen := make([]ways, len(f.Blocks))
	for queue := []arrival{{w, -1, 0}}; len(queue) > 0; queue = queue[1:] {
		block, w := queue[0].block, k.arrive(f, queue[0])
		if seen[block] == nil {
			seen[block] = ways{}
		}
		if k.budget--; k.budget < 0 || !seen[block].add(w) {
			continue
		}
		current, last := []way{w}, unknown
		for _, at := range f.Blocks[block].Nodes {
			last = ref{f, at}
			current = k.each(current, func(w way) []way { return k.act(w, last) })
		}
		for _, w := range current {
			if last.node().Kind == outline.Return {
				exits = append(exits, k.leave(w, last))
			}
			for i, next := range f.Blocks[block].Next {
				taken, possible := w, true
				if last.node().Kind == outline.Branch {
					taken, possible = k.assume(w, last.arg(0), i == 0)
				}
				if possible {
					queue = append(queue, arrival{taken, block, next})
				}
			}
		}
	}
	return exits
}

func (k *walk) each(before []way, advance func(way) []way) (after []way) {
	for _, w := range before {
		after = append(after, advance(w)...)
	}
	return distinct(after)
}

// arrive forgets the values that a block has no use for, and sets its merges.
func (k *walk) arrive(f *frame, a arrival) way {
	if k.liveness[f.Func] == nil {
		k.liveness[f.Func] = live(f.Func)
	}
	alive := k.liveness[f.Func]
	w := a.without(func(r ref) bool {
		return r.frame == f && r.node().Kind != outline.Variable && !alive[[2]int{a.block, r.at}]
	})
	for _, at := range f.Blocks[a.block].Nodes {
		if merge := (ref{f, at}); merge.node().Kind == outline.Merge {
			w = w.with(merge, k.evaluate(a.way, merge.arg(slices.Index(merge.node().From, a.from))))
		}
	}
	return w
}

func (k *walk) leave(w way, statement ref) exit {
	e := exit{way: w.without(func(r ref) bool { return r.frame == statement.frame })}
	for _, result := range statement.operands() {
		e.results = append(e.results, k.evaluate(w, result))
	}
	return e
}

func (k *walk) act(w way, r ref) []way {
	switch node := r.node(); node.Kind {
	case outline.Variable:
		w = w.with(r, value{constant: node.Text})
	case outline.Store:
		if variable, ok := tracked(r.arg(0)); ok {
			w = w.with(variable, k.evaluate(w, r.arg(1)))
		} else if r.arg(0).node().Kind != outline.Unknown && k.telling(w, r.arg(1)) {
			w.unsure = true
		}
	case outline.Load:
		if variable, ok := tracked(r.arg(0)); ok {
			w = w.with(r, k.evaluate(w, variable))
		}
	case outline.Call:
		return k.call(w, r)
	case outline.Go:
		w = k.spawn(w, r, k.target(r))
	case outline.Defer:
		// Twice is enough to show that a loop repeats it.
		if first := slices.Index(w.deferred, r); !slices.Contains(w.deferred[first+1:], r) {
			w.deferred = append(slices.Clip(w.deferred), r)
		}
	case outline.Unwind:
		return k.unwind(w, r.frame)
	}
	return []way{w}
}

func (k *walk) unwind(w way, f *frame) []way {
	last := len(w.deferred) - 1
	if last < 0 || w.deferred[last].frame != f {
		return []way{w}
	}
	call := w.deferred[last]
	w.deferred = w.deferred[:last]
	return k.each(k.call(w, call), func(w way) []way { return k.unwind(w, f) })
}

// tracked returns the variable at an address, if ways keep its value.
func tracked(address ref) (ref, bool) {
	for address.node().Kind == outline.Captured && address.node().Index < len(address.captured) {
		address = address.captured[address.node().Index]
	}
	return address, address.node().Kind == outline.Variable && address.node().Text != ""
}
