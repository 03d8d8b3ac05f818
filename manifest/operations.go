package manifest

import (
	"cmp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// MaxForwards is the longest chain of forwards.
const MaxForwards = 32

var operationKeys = []string{
	"type", "scope", "concurrency", "once", "query", "input", "output", "errors",
	"forward", "description", "steps", "stateful", "stream", "bridge", "bindings",
}

func (r *reader) operations(section field, hasEntity bool) map[string]*Operation {
	defer func() { r.operation = "" }()

	list := r.mapping(section)
	declarations := make(map[string]fields, len(list))
	for _, f := range list {
		r.operation = f.name
		switch {
		case r.misplaced[f.key]:
		case slices.Contains(operationKeys, f.name) && !f.empty() && f.value.Kind != yaml.MappingNode:
			r.operation = ""
			r.problem(f.key, "%q is level with the operations; indent it under the one it belongs to", f.name)
		case strings.Contains(f.name, "@"):
			r.perEnvironment(f)
		default:
			r.checkName(f.key, f.name)
			declarations[f.name] = r.closed(f, operationKeys)
		}
	}

	// Those that forward come last, so that a mistake is reported for the operation that has it.
	operations := make(map[string]*Operation, len(declarations))
	for _, forwarding := range []bool{false, true} {
		for _, f := range list {
			if own, ok := declarations[f.name]; ok && own.get("forward").present() == forwarding {
				r.operation = f.name
				keys, target := r.followForwards(f.name, declarations)
				operation := r.declaration(f, keys)
				operation.Forward = target
				r.checkCombination(operation, keys, hasEntity)
				if !keys.get("once").present() {
					for _, key := range own {
						r.findSwallowedOnce(key.value)
					}
				}
				operations[f.name] = operation
			}
		}
	}
	return operations
}

// followForwards returns an operation's keys over those of its targets, and the last target.
func (r *reader) followForwards(name string, declarations map[string]fields) (keys fields, target string) {
	keys = slices.Clone(declarations[name])
	chain := []string{name}
	for forward := keys.get("forward"); forward.present(); forward = declarations[target].get("forward") {
		target = r.name(forward)
		if slices.Contains(chain, target) {
			r.problem(keys.get("forward").key, "forwards go in a circle (%s); end them at an operation with a handler", strings.Join(append(chain, target), " -> "))
			break
		}
		if len(chain) > MaxForwards {
			r.problem(keys.get("forward").key, "more than %d forwards in a row; forward straight to the last one", MaxForwards)
			break
		}
		chain = append(chain, target)
		keys = append(keys, declarations[target]...)
	}
	return keys.firstOfEach(), target
}

func (r *reader) declaration(f field, keys fields) *Operation {
	o := &Operation{
		file:   r.fileAt(f.key),
		Name:   f.name,
		Line:   f.key.Line,
		Type:   Type(r.choice(keys.get("type"), "transition", "assignment", "effect", "observation", "computation", "unmanaged")),
		Scope:  r.scope(keys.get("scope")),
		Retry:  r.choice(keys.get("concurrency"), "none", "retry") == "retry",
		Input:  r.schema(keys.get("input")),
		Output: r.schema(keys.get("output")),
		Errors: r.texts(keys.get("errors")),
		Steps:  r.boolean(keys.get("steps")),
	}
	if once := keys.get("once"); once.present() {
		var isBoolean bool
		if o.Once, isBoolean = booleanOf(once.value); !isBoolean {
			o.Once, o.Retention = true, r.seconds(once, "true, false or a whole number of seconds", MinRetention)
		}
	}
	if query := keys.get("query"); query.present() {
		o.Query = new(r.boolean(query))
	}
	if description := keys.get("description"); !description.empty() && (description.value.Kind != yaml.ScalarNode || description.value.Value != "") {
		o.Description, _ = r.text(description)
	}
	return o
}

func (r *reader) scope(f field) Scope {
	if f.present() {
		if renamed := map[string]Scope{"object": ScopeEntry, "objects": ScopeEntries}[f.value.Value]; renamed != "" {
			r.problem(f.key, `the scope %q is now called %q; write "scope: %s"`, f.value.Value, renamed, renamed)
			return renamed
		}
	}
	return Scope(r.choice(f, "entry", "entries", "changeset", "stream", "none"))
}

func (r *reader) checkCombination(o *Operation, keys fields, hasEntity bool) {
	kind := o.Type
	if kind == "" && hasEntity {
		kind = defaultType(cmp.Or(o.Forward, o.Name))
	}
	if !o.Type.allows(o.Scope) {
		r.problem(keys.get("scope").key, "type %s cannot have scope %s; use one of %v, or leave the scope to the binding", o.Type, o.Scope, o.Type.scopes())
	} else if reason := whyNotOnce(kind, o.Scope); o.Once && reason != "" {
		r.problem(keys.get("once").key, "%s", reason)
	}
	if o.Steps && !o.Once {
		r.problem(keys.get("steps").key, `"steps" needs "once", since steps are remembered by the call's identity; add "once: true"`)
	}
}
