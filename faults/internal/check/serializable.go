package check

import (
	"slices"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// precedence says, for each write that took effect, which others must come after it in a serial order.
type precedence map[*history.Call][]*history.Call

// serializable checks that one order of all the calls that committed, top-ups included, gives each of them
// the states that it saw. There is such an order unless their dependencies form a cycle.
func (c *checker) serializable() {
	after := precedence{}
	for _, e := range c.entries {
		after.add(e)
	}
	const shown = 6
	after.cycles(func(cycle []*history.Call) {
		c.report(Serializable, "each of %d calls must come before the next, and the last before the first: %v", len(cycle), cycle[:min(len(cycle), shown)])
	})
}

// add takes the dependencies from an entry's accesses, which are sorted by version. A write comes after
// the write before it and after those who read that one. A reader comes after the write that it read.
func (p precedence) add(e *entry) {
	var writer *history.Call
	var readers []*history.Call
	for _, a := range e.accesses {
		// A chain is several commits, each on one entry, so it ties no entries together.
		if !a.committed || a.call.Kind == history.Chain {
			continue
		}
		if writer != nil {
			p[writer] = append(p[writer], a.call)
		}
		if !a.writes {
			readers = append(readers, a.call)
			continue
		}
		for _, reader := range readers {
			p[reader] = append(p[reader], a.call)
		}
		writer, readers = a.call, nil
	}
}

// cycles searches depth first, and reports each dependency that leads back into the path.
func (p precedence) cycles(found func([]*history.Call)) {
	var path []*history.Call
	onPath, visited := map[*history.Call]bool{}, map[*history.Call]bool{}
	var visit func(*history.Call)
	visit = func(call *history.Call) {
		if onPath[call] {
			found(path[slices.Index(path, call):])
		}
		if visited[call] {
			return
		}
		visited[call], onPath[call], path = true, true, append(path, call)
		for _, next := range p[call] {
			visit(next)
		}
		onPath[call], path = false, path[:len(path)-1]
	}
	for call := range p {
		visit(call)
	}
}
