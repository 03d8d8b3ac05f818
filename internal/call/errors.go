package call

import (
	"errors"
	"fmt"
)

// Errors that reach users are documented where the public packages export them.
var (
	ErrStopped       = errors.New("not taking calls")
	ErrOverloaded    = fmt.Errorf("more than %d calls are under way and nothing was written; retry under the same identity", MaxCalls)
	ErrPanic         = errors.New("the handler panicked")
	ErrNoCall        = errors.New("no commit to join: use the context of a running handler that writes, or of a running Once callback")
	ErrInTransaction = errors.New("the context is already in a transaction")

	ErrNotFound          = errors.New("no such entry")
	ErrStaleVersion      = errors.New("the entry is not at the stated version")
	ErrInvalidEntity     = errors.New("invalid entity")
	ErrUndeclaredRefusal = errors.New("refused with a code that the manifest does not declare")

	ErrStepInDoubt = errors.New("a step is in doubt; retry under the same identity")
	ErrStepParked  = errors.New("the run is parked for an operator")
	ErrStepMisuse  = errors.New("the step is not allowed here")
)

// Refusal is documented where the public packages export it.
type Refusal struct {
	Code  string
	Cause any
}

func (r *Refusal) Error() string { return "refused: " + r.Code }

// Is reports whether target is a refusal with the same code.
func (r *Refusal) Is(target error) bool {
	other, ok := target.(*Refusal)
	return ok && other.Code == r.Code
}

// Refused reports whether an error is an answer about the state of documents.
func Refused(err error) bool {
	_, refusal := errors.AsType[*Refusal](err)
	return refusal || errors.Is(err, ErrNotFound) || errors.Is(err, ErrStaleVersion)
}
