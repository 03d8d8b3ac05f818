package stepcheck

import (
	"slices"
	"strings"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// read returns the origins of what load finds at the given fields behind an address.
func (s *search) read(address ref, fields []string, load ref) (origins []ref) {
	if len(fields) > MaxDepth {
		return []ref{unknown}
	}
	for _, at := range s.objects(address) {
		var found []ref
		switch node := at.node(); node.Kind {
		case outline.Address:
			found = s.read(at.arg(0), slices.Concat([]string{node.Text}, fields), load)
		case outline.Variable:
			found = s.written(s.local(at, fields, load), fields, node.Exposed)
		case outline.Global:
			found = s.written(s.global(node.Text, fields), fields, s.lent[node.Text])
		default:
			found = s.anyInstance(fields)
		}
		origins = merge(origins, found...)
	}
	return origins
}

// covers reports whether the store sets the given fields, or a struct that holds them.
func (st store) covers(fields []string) bool {
	return len(st.fields) <= len(fields) && slices.Equal(st.fields, fields[:len(st.fields)])
}

// written returns the origins that a variable's own stores give its fields, and
// those that stores through pointers, which may point to it, give them.
func (s *search) written(own []store, fields []string, exposed bool) (origins []ref) {
	for _, st := range own {
		origins = merge(origins, s.origins(st.value, fields[len(st.fields):]...)...)
	}
	for i, field := range fields {
		for _, st := range s.stores[field] {
			if kind := st.root.node().Kind; kind != outline.Variable && kind != outline.Global {
				origins = merge(origins, s.origins(st.value, fields[i+1:]...)...)
			}
		}
	}
	// Flags and decoders overwrite settings. They do not make steps or functions.
	if exposed && (len(fields) == 0 || !slices.ContainsFunc(origins, isObject)) {
		origins = merge(origins, unknown)
	}
	return origins
}

func isObject(r ref) bool { return r.node().Kind != outline.Constant }

func (s *search) global(name string, fields []string) (stores []store) {
	initialized := false
	for _, st := range s.stores[name] {
		if st.covers(fields) {
			stores = append(stores, st)
			initialized = initialized || strings.HasSuffix(st.root.ID, ".init")
		}
	}
	switch pkg := name[:strings.LastIndex(name, ".")]; {
	case s.funcs[pkg+".init"] == nil:
		stores = append(stores, store{value: unknown})
	case !initialized:
		stores = append(stores, store{value: zero})
	}
	return stores
}

// local returns the stores to a local variable that load may see.
func (s *search) local(variable ref, fields []string, load ref) (stores []store) {
	f := variable.frame
	sets := func(at int) bool {
		if f.Nodes[at].Kind != outline.Store {
			return false
		}
		st := storeAt(ref{f, at})
		if st.root != variable || !st.covers(fields) {
			return false
		}
		stores = append(stores, st)
		return true
	}
	before, seen := predecessors(f.Func), map[int]bool{}
	var back func(block, until int)
	back = func(block, until int) {
		nodes := f.Blocks[block].Nodes
		if i := slices.Index(nodes, until); i >= 0 {
			nodes = nodes[:i]
		}
		for _, at := range slices.Backward(nodes) {
			if at == variable.at {
				stores = append(stores, store{value: zero})
			}
			if at == variable.at || sets(at) {
				return
			}
		}
		for _, previous := range before[block] {
			if !seen[previous] {
				seen[previous] = true
				back(previous, -1)
			}
		}
	}
	if load.frame == f {
		back(load.node().Block, load.at)
		return stores
	}
	// From another function, the load may come after any of the stores.
	for at, node := range f.Nodes {
		if !sets(at) && node.Kind == outline.Return {
			back(node.Block, at)
		}
	}
	if len(stores) == 0 {
		return []store{{value: zero}}
	}
	return stores
}

func predecessors(f *outline.Func) [][]int {
	before := make([][]int, len(f.Blocks))
	for i, block := range f.Blocks {
		for _, next := range block.Next {
			before[next] = append(before[next], i)
		}
	}
	return before
}

// anyInstance stands in for a field of a struct whose own origin is unknown: it
// returns what that field is set to anywhere. That is sound for a step or a
// function, which must be set to be used, and not for a setting, which may be left out.
func (s *search) anyInstance(fields []string) (origins []ref) {
	if len(fields) > 0 {
		for _, st := range s.stores[fields[len(fields)-1]] {
			origins = merge(origins, s.objects(st.value)...)
		}
	}
	if !slices.ContainsFunc(origins, isObject) {
		return []ref{unknown}
	}
	return origins
}
