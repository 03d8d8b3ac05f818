package stepcheck

import (
	"maps"
	"slices"
	"strings"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// reaching returns the given functions, and every function that mentions one of those returned.
func (p *program) reaching(ids []string) map[string]bool {
	reached := map[string]bool{}
	for ; len(ids) > 0; ids = ids[1:] {
		if id := ids[0]; !reached[id] {
			reached[id] = true
			// A call through an interface may be of any method with that name.
			ids = slices.Concat(ids, p.mentions[id], p.mentions[id[strings.LastIndex(id, ".")+1:]])
		}
	}
	return reached
}

// mattering returns the functions that may make a step, give an error that no
// retry cures, or end the program. Walks skip the others, which are most of a
// service, and would use up the limits before a step was reached.
func (p *program) mattering() map[string]bool {
	ids := slices.Concat([]string{stepDo, checkResponse, operationCall, operationDo}, slices.Collect(maps.Keys(constructors)), halts)
	for id, root := range p.roots {
		for at := range root.Nodes {
			if p.matters(ref{root, at}) {
				ids = append(ids, id)
				break
			}
		}
	}
	return p.reaching(ids)
}

func (p *program) matters(r ref) bool {
	switch node := r.node(); node.Kind {
	case outline.Boxed:
		return p.search().boxed(r, r).failure != ""
	case outline.Sentinel:
		return p.search().sentinel(node.Text, r).failure != ""
	case outline.Call, outline.Go, outline.Defer:
		// A function held in a variable may be any function.
		return !slices.Contains([]outline.Kind{outline.Closure, outline.Bound, outline.Method}, r.arg(0).node().Kind)
	}
	return false
}

// worthEntering reports whether a function matters, or may wrap, test or replace an error that w knows.
func (k *walk) worthEntering(w way, t target) bool {
	return k.relevant()[t.id] || len(t.captured) > 0 || slices.ContainsFunc(t.args, func(arg ref) bool {
		v, kind := k.evaluate(w, arg), arg.node().Kind
		return v.failure != "" || kind != outline.Constant && kind != outline.Boxed && (v.nonNil || v.constant == outline.Nil)
	})
}
