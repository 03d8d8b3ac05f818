package operation

import (
	"context"
	"errors"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/record"
)

// A call may also return the errors of package inbox. Test for them with errors.Is.
var (
	// ErrNotFound means that the entry is missing or deleted. Show it to the caller.
	ErrNotFound = errors.New("no such entry")

	// ErrStaleVersion means that the entry is not at the version that the request states. Show it to the caller.
	ErrStaleVersion = errors.New("the entry is not at the stated version")

	// ErrConflict means that the call lost a race and changed nothing. Retry under the same identity.
	ErrConflict = commit.ErrConflict

	// ErrUnique means that one of the entity collection's unique indexes, which
	// the message names, already holds the value. Show it to the caller.
	ErrUnique = commit.ErrUnique

	// ErrInvalid means that the request or its input is wrong; the message names the field. Show it to the caller.
	ErrInvalid = record.ErrInvalid

	// ErrInvalidEntity means that the entity as stored does not fit its Go type,
	// or as changed would break its schema. The message names the field. Nothing was written.
	ErrInvalidEntity = errors.New("invalid entity")

	// ErrUndeclaredRefusal means that a handler refused with a code that is not in its `errors`. Fix the code.
	ErrUndeclaredRefusal = errors.New("refused with a code that the manifest does not declare")

	// ErrUnrepeatable means that a transition with `concurrency: retry` called a
	// `once` operation, itself or through others. Nothing was sent. Fix the code.
	ErrUnrepeatable = chain.ErrUnrepeatable
)

// Refusal is an operation's own "no". It changes nothing and is not remembered.
type Refusal struct {
	// Code is one of the operation's `errors`.
	Code string
}

// Refuse returns a [*Refusal] for a handler to return. errors.Is compares refusals by code.
func Refuse(code string) error { return &Refusal{Code: code} }

func (r *Refusal) Error() string { return "refused: " + r.Code }

// Is reports whether target is a refusal with the same code.
func (r *Refusal) Is(target error) bool {
	other, ok := target.(*Refusal)
	return ok && other.Code == r.Code
}

// Discard makes the handler or Once callback that ctx belongs to commit
// nothing. Its caller still gets its reply, and the call is not remembered.
func Discard(ctx context.Context) {
	if draft, err := commit.DraftOf(ctx); err == nil {
		draft.Discard()
	}
}
