package stepcheck

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// way is one path through a handler, up to some point. Ways share their
// slices, so a change copies.
type way struct {
	steps []made
	// changes counts the changing steps, and effect is the first that succeeded.
	changes int
	effect  *made
	// unsure means that the way has no late failure: a step is in doubt, so the run
	// is retried whatever the handler returns, or the way may be impossible.
	unsure   bool
	values   []learned // in order of ref
	deferred []ref
}

// made is a step at one place in a handler.
type made struct {
	step
	call ref
	// site is equal when a way comes round to the same call again.
	site string
}

// value is what a way knows of a value. The zero value is nothing.
type value struct {
	constant string
	nonNil   bool
	// identity is what errors.Is compares.
	identity string
	// failure describes an error that no retry cures, which was made at origin, and kind is its type.
	failure, kind string
	origin        ref
}

type learned struct {
	ref
	value
}

func compareRefs(a, b ref) int { return cmp.Or(a.id-b.id, a.at-b.at) }

func (w way) find(r ref) (int, bool) {
	return slices.BinarySearchFunc(w.values, r, func(l learned, r ref) int { return compareRefs(l.ref, r) })
}

func (w way) with(r ref, v value) way {
	i, found := w.find(r)
	end := i
	if found {
		end++
	}
	if v != (value{}) {
		w.values = slices.Concat(w.values[:i], []learned{{r, v}}, w.values[end:])
	} else if found {
		w.values = slices.Concat(w.values[:i], w.values[end:])
	}
	return w
}

func (w way) without(forget func(ref) bool) way {
	w.values = slices.DeleteFunc(slices.Clone(w.values), func(l learned) bool { return forget(l.ref) })
	return w
}

// examined is for a failure that the code tests in a manner that cannot be
// followed. It may have been handled, so it no longer counts as passed on.
func (w way) examined(v value) way {
	for _, l := range w.values {
		if v.failure != "" && l.origin == v.origin {
			w = w.with(l.ref, value{nonNil: true})
		}
	}
	return w
}

// key is equal for ways that would lead to the same findings.
func (w way) key() string {
	var key strings.Builder
	fmt.Fprint(&key, w.changes, w.effect != nil, w.unsure)
	write := func(r ref) {
		if r.frame != nil {
			fmt.Fprint(&key, " ", r.id, r.at)
		}
	}
	for i, m := range w.steps {
		if m.unkeyed || m.large || i == len(w.steps)-1 {
			write(m.call)
		}
	}
	for _, call := range w.deferred {
		write(call)
	}
	for _, l := range w.values {
		write(l.ref)
		write(l.origin)
		fmt.Fprint(&key, "=", l.constant, l.nonNil, l.identity)
	}
	return key.String()
}

// ways is a set of at most MaxWays.
type ways map[string]bool

// add reports whether w is new and there is room for it.
func (set ways) add(w way) bool {
	key := w.key()
	if set[key] || len(set) >= MaxWays {
		return false
	}
	set[key] = true
	return true
}

func distinct(all []way) []way {
	if len(all) < 2 {
		return all
	}
	set := ways{}
	return slices.DeleteFunc(all, func(w way) bool { return !set.add(w) })
}

func boolean(b bool) value {
	if b {
		return value{constant: outline.True}
	}
	return value{constant: outline.False}
}
