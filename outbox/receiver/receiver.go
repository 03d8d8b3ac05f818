// Package receiver feeds events to the operations that a manifest lists under
// `receivers`. A [Set] is one component's receivers; [Publisher] serves sets in
// this process, and package rabbit serves one from a queue.
package receiver

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

// Config configures a [Set]. The zero value works for receivers that create an entry or have none.
type Config struct {
	// Entries says, by label, which entry an event is for. Without one, a transition creates a new entry for each event.
	Entries map[string]EntryFunc
	// Repeatable lists the labels whose operation changes state without `once`,
	// and is not harmed by getting an event twice. Any other such receiver is refused.
	Repeatable []string
}

// Set is the receivers of one component. It is safe for concurrent use.
type Set struct {
	name      string
	component *operation.Component
	routes    map[string]route
	// declared has the labels as the manifest writes them, and routes has each short one in full too.
	declared []string
	window   time.Duration
}

type route struct {
	operation operation.Callable
	entry     EntryFunc
}

// New reports every mismatch of the component's manifest, its bindings and
// config together. Call it after the operations are bound.
func New(component *operation.Component, config Config) (*Set, error) {
	if component == nil {
		return nil, errors.New("receiver: the component is nil")
	}
	declared := component.Manifest().Receivers
	s := &Set{name: component.Manifest().ID(), component: component, routes: map[string]route{}}
	var problems []error
	if len(declared) == 0 {
		problems = append(problems, errors.New("the manifest has no `receivers`"))
	}
	s.declared = slices.Sorted(maps.Keys(declared))
	for _, label := range append(slices.Sorted(maps.Keys(config.Entries)), config.Repeatable...) {
		if !slices.ContainsFunc(s.declared, func(own string) bool { return slices.Contains(manifest.Labels(own), label) }) {
			problems = append(problems, fmt.Errorf("the Config names %q, which is not among the manifest's `receivers`", label))
		}
	}
	for _, label := range s.declared {
		// A label that the manifest also writes in full has a receiver of its own.
		labels := slices.DeleteFunc(manifest.Labels(label), func(other string) bool { return other != label && declared[other] != "" })
		r, repeatable := route{operation: component.Operation(declared[label])}, false
		for _, label := range labels {
			if repeatable = repeatable || slices.Contains(config.Repeatable, label); r.entry == nil {
				r.entry = config.Entries[label]
			}
		}
		if problem := r.misfit(repeatable); problem != "" {
			problems = append(problems, fmt.Errorf("receiver %q: operation %q %s", label, declared[label], problem))
			continue
		}
		for _, label := range labels {
			s.routes[label] = r
		}
		if window := component.Window(declared[label]); window > 0 && (s.window == 0 || window < s.window) {
			s.window = window
		}
	}
	if err := errors.Join(problems...); err != nil {
		return nil, fmt.Errorf("component %s cannot receive:\n%w", s.name, err)
	}
	return s, nil
}

func (r route) misfit(repeatable bool) string {
	if r.operation == nil {
		return "is not bound"
	}
	declared := r.operation.Declaration()
	takesEntry := (declared.Scope == manifest.ScopeEntry || declared.Scope == manifest.ScopeChangeset) && (declared.Query == nil || *declared.Query)
	needsEntry := takesEntry && (declared.Type != manifest.Transition || declared.Query != nil)
	changes := declared.Type == manifest.Transition || declared.Type == manifest.Assignment
	switch {
	case declared.Scope == manifest.ScopeEntries:
		return "works on a set of entries, and an event is for one; receive it with an effect that calls this operation"
	case needsEntry && r.entry == nil:
		return "needs an entry; say which in Config.Entries"
	case !takesEntry && r.entry != nil:
		return "takes no entry; remove the label from Config.Entries"
	case changes && !declared.Once && !repeatable:
		return "would change state again when an event arrives twice; declare `once: true`, or list the label in Config.Repeatable"
	}
	return ""
}

// Name is the component's id.
func (s *Set) Name() string { return s.name }

// Labels lists the events that the component receives. A short label is also listed in full.
func (s *Set) Labels() []string { return slices.Sorted(maps.Keys(s.routes)) }

// Window is the shortest time for which a `once` receiver knows a repeated event, or zero if none declares `once`.
func (s *Set) Window() time.Duration { return s.window }
