package stepcheck

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// search follows a value back to everywhere that it may have been made. What it
// cannot follow is an origin too, the unknown one, so that no caller takes some
// of the origins for all of them.
type search struct {
	*program
	open   map[question]bool
	budget int
}

type question struct {
	ref
	fields string
}

func (p *program) search() *search {
	return &search{program: p, open: map[question]bool{}, budget: MaxSearch}
}

// origins returns where r, or the field of r at the end of fields, may have been made.
func (s *search) origins(r ref, fields ...string) []ref {
	q := question{r, strings.Join(fields, " ")}
	if s.open[q] {
		return nil // a cycle adds no origin
	}
	if s.budget--; s.budget < 0 || len(fields) > MaxDepth {
		return []ref{unknown}
	}
	s.open[q] = true
	defer delete(s.open, q)

	switch node := r.node(); node.Kind {
	case outline.Merge:
		return s.union(r.operands(), fields)
	case outline.Field:
		return s.origins(r.arg(0), slices.Concat([]string{node.Text}, fields)...)
	case outline.Load:
		return s.read(r.arg(0), fields, r)
	case outline.Param:
		return s.union(s.arguments(r), fields)
	case outline.Captured:
		return s.union(s.captures(r), fields)
	case outline.Result:
		if returned, ok := s.returned(r); ok {
			return s.union(returned, fields)
		}
	case outline.Constant:
		return []ref{r} // the fields of a zero struct are zero
	}
	if len(fields) > 0 {
		return s.anyInstance(fields)
	}
	return []ref{r}
}

func (s *search) union(refs []ref, fields []string) (origins []ref) {
	for _, r := range refs {
		origins = merge(origins, s.origins(r, fields...)...)
	}
	return origins
}

func merge(origins []ref, more ...ref) []ref {
	for _, r := range more {
		if !slices.Contains(origins, r) {
			origins = append(origins, r)
		}
	}
	return origins
}

// arguments returns what a parameter is given: by its frame's call, or else by every call in sight.
func (s *search) arguments(param ref) (given []ref) {
	i := param.node().Index
	if param.call.frame != nil {
		if i < len(param.args) {
			return param.args[i : i+1]
		}
		return []ref{unknown}
	}
	for _, call := range s.callers[param.ID] {
		given = append(given, call.arg(1+i))
	}
	return orUnknown(given)
}

func (s *search) captures(variable ref) (addresses []ref) {
	i := variable.node().Index
	if i < len(variable.captured) {
		return variable.captured[i : i+1]
	}
	for _, closure := range s.closures[variable.ID] {
		addresses = append(addresses, closure.arg(i))
	}
	return orUnknown(addresses)
}

func orUnknown(refs []ref) []ref {
	if len(refs) == 0 {
		return []ref{unknown}
	}
	return refs
}

func (s *search) returned(result ref) (values []ref, ok bool) {
	call := result.arg(0)
	t := s.called(call)
	if _, active := call.activation(t.id); active > 1 {
		return nil, false
	}
	callee := s.enter(call, t)
	if callee == nil {
		return nil, false
	}
	for _, node := range callee.Nodes {
		if node.Kind == outline.Return {
			values = append(values, ref{callee, node.Args[result.node().Index]})
		}
	}
	return values, true
}

// objects is origins for a value that is about to be used, and so is not nil.
func (s *search) objects(r ref, fields ...string) []ref {
	return slices.DeleteFunc(s.origins(r, fields...), func(origin ref) bool {
		return origin.node().Kind == outline.Constant && origin.node().Text == outline.Nil
	})
}

// called returns the target of a call. Its id is empty unless there is exactly one.
func (s *search) called(call ref) target {
	return s.function(call.arg(0), call.operands()[1:])
}

func (s *search) function(value ref, args []ref) target {
	origins := s.objects(value)
	if len(origins) != 1 {
		return target{args: args}
	}
	switch f := origins[0]; f.node().Kind {
	case outline.Closure:
		return target{f.node().Text, args, f.operands()}
	case outline.Bound:
		return target{id: f.node().Text, args: append(f.operands(), args...)}
	case outline.Method:
		if boxes := s.objects(f.arg(0)); len(boxes) == 1 && boxes[0].node().Kind == outline.Boxed {
			return target{id: boxes[0].node().Text + "." + f.node().Text, args: append(boxes[0].operands(), args...)}
		}
	}
	return target{args: args}
}

// maker returns the call that an origin is a result of. Its id is empty for any other origin.
func (s *search) maker(origin ref) target {
	if origin.node().Kind != outline.Result {
		return target{}
	}
	return s.called(origin.arg(0))
}

// agreed returns what describe says of every origin, or else the zero value.
func agreed[T comparable](origins []ref, describe func(ref) T) (all T) {
	for i, origin := range origins {
		one := describe(origin)
		if i > 0 && one != all {
			var none T
			return none
		}
		all = one
	}
	return all
}

// text returns the one string that r can be. It is empty if that is not known.
func (s *search) text(r ref, fields ...string) string {
	return agreed(s.origins(r, fields...), func(origin ref) string {
		if origin.node().Kind == outline.Constant {
			text, _ := strconv.Unquote(origin.node().Text) // any other constant is no text
			return text
		}
		if made := s.maker(origin); made.id == "path/filepath.Join" || made.id == "path.Join" {
			var parts []string
			for _, part := range s.elements(made.args[0]) {
				parts = append(parts, s.text(part))
			}
			if !slices.Contains(parts, "") {
				return filepath.Join(parts...)
			}
		}
		return ""
	})
}

// elements returns what the slice r lists.
func (s *search) elements(r ref, fields ...string) []ref {
	switch lists := s.objects(r, fields...); {
	case len(lists) == 0:
		return nil
	case len(lists) == 1 && lists[0].node().Kind == outline.List:
		return lists[0].operands()
	}
	return []ref{unknown}
}
