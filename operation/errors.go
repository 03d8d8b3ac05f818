package operation

import (
	"context"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
)

// A call may also return the errors of package inbox. Test for them with errors.Is.
var (
	// ErrNotFound means that the entry is missing or deleted. Show it to the caller.
	ErrNotFound = call.ErrNotFound

	// ErrStaleVersion means that the entry is not at the version that the request states. Show it to the caller.
	ErrStaleVersion = call.ErrStaleVersion

	// ErrConflict means that the call lost a race and changed nothing. Retry under the same identity.
	ErrConflict = engine.ErrConflict

	// ErrUnique means that one of the entity collection's unique indexes, which
	// the message names, already holds the value. Show it to the caller.
	ErrUnique = store.ErrUnique

	// ErrInvalid means that the request or its input is wrong; the message names the field. Show it to the caller.
	ErrInvalid = record.ErrInvalid

	// ErrInvalidEntity means that the entity as stored does not fit its Go type,
	// or as changed would break its schema. The message names the field. Nothing was written.
	ErrInvalidEntity = call.ErrInvalidEntity

	// ErrUndeclaredRefusal means that a handler refused with a code that is not in its `errors`. Fix the code.
	ErrUndeclaredRefusal = call.ErrUndeclaredRefusal

	// ErrUnrepeatable means that a transition with `concurrency: retry` called a
	// `once` operation, itself or through others. Nothing was sent. Fix the code.
	ErrUnrepeatable = chain.ErrUnrepeatable
)

// Refusal is an operation's own "no". Its field Code is one of the operation's
// `errors`. It changes nothing and is not remembered.
type Refusal = inbox.Refusal

// Refuse returns a [*Refusal] for a handler to return. errors.Is compares refusals by code.
func Refuse(code string) error { return inbox.Refuse(code) }

// RefuseBecause is [Refuse] with details for the caller, such as the balance that fell short. See [inbox.RefuseBecause].
func RefuseBecause(code string, cause any) error { return inbox.RefuseBecause(code, cause) }

// Discard makes the handler or Once callback that ctx belongs to commit
// nothing. Its caller still gets its reply, and the call is not remembered.
func Discard(ctx context.Context) {
	if run, err := call.RunOf(ctx); err == nil {
		run.Discard()
	}
}
