package manifest

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/schema"
)

// Type says what an operation does with state. It is empty when the manifest leaves it to the binding.
type Type string

// The types of operation.
const (
	Transition  Type = "transition"
	Assignment  Type = "assignment"
	Effect      Type = "effect"
	Observation Type = "observation"
	Computation Type = "computation"
	Unmanaged   Type = "unmanaged"
)

// Scope says what state an operation is given. It is empty when the manifest leaves it to the binding.
type Scope string

// The scopes of an operation.
const (
	ScopeEntry     Scope = "entry"
	ScopeEntries   Scope = "entries"
	ScopeChangeset Scope = "changeset"
	ScopeStream    Scope = "stream"
	ScopeNone      Scope = "none"
)

// Operation is the declaration of one operation. One that forwards already has
// the keys of its target, except those that it states itself.
type Operation struct {
	Name          string
	Line          int
	Type          Type
	Scope         Scope
	Retry         bool          // concurrency: retry
	Once          bool          // a repeated call changes state once
	Retention     time.Duration // 0 unless once states seconds
	Query         *bool         // whether a call must or must not name entries; nil leaves it open
	Input, Output *schema.Schema
	Errors        []string // the codes that it may refuse with
	Forward       string   // the operation at the end of its forwards, whose handler it runs
	Description   string
	Steps         bool

	file string
}

// CheckBinding returns a Problem unless a handler of this type and scope may
// serve the operation. A nil Operation, one that exists in code alone, takes any.
func (o *Operation) CheckBinding(bound Type, scope Scope) error {
	if o == nil {
		return nil
	}
	var message string
	switch {
	case o.Type != "" && o.Type != bound:
		message = fmt.Sprintf(`declared with "type: %s" but bound as %s; change the binding, or correct or remove "type"`, o.Type, bound)
	case o.Scope != "" && o.Scope != scope:
		message = fmt.Sprintf(`declared with "scope: %s" but bound with scope %s; change the binding, or correct or remove "scope"`, o.Scope, scope)
	case o.Once:
		message = whyNotOnce(bound, scope)
	}
	if message == "" {
		return nil
	}
	return Problem{File: o.file, Line: o.Line, Operation: o.Name, Message: message}
}

// whyNotOnce is empty if once is allowed, or may be as far as the type and the scope are known.
func whyNotOnce(kind Type, scope Scope) string {
	const rule = `"once" is only for a transition over one entry or an assignment`
	switch {
	case kind == Effect:
		return rule + `; an effect's own write is get-or-create, so remove "once", or make it a transition`
	case kind != "" && kind != Transition && kind != Assignment:
		return fmt.Sprintf(`%s; type %s has no write to guard, so remove "once"`, rule, kind)
	case scope != "" && scope != ScopeEntry && scope != ScopeChangeset:
		return fmt.Sprintf(`%s, not scope %s; remove "once", or change one entry in each call`, rule, scope)
	}
	return ""
}

func (t Type) scopes() []Scope {
	switch t {
	case Transition:
		return []Scope{ScopeEntry, ScopeEntries}
	case Assignment:
		return []Scope{ScopeChangeset}
	case Effect, Observation:
		return []Scope{ScopeEntry, ScopeEntries, ScopeStream, ScopeNone}
	}
	return []Scope{ScopeNone}
}

func (t Type) allows(scope Scope) bool {
	return t == "" || scope == "" || slices.Contains(t.scopes(), scope)
}

// defaultType is the type of an operation that every component with an entity has, or "".
func defaultType(name string) Type {
	switch name {
	case "transit":
		return Transition
	case "assign", "terminate":
		return Assignment
	case "ensure":
		return Effect
	case "observe", "enumerate", "stream":
		return Observation
	}
	return ""
}
