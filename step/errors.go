package step

import (
	"cmp"

	"github.com/oncebox/oncebox/internal/steprun"
)

// Do returns these, and so does the call whose run they ended. Test for them
// with errors.Is, in this order and before any other: they wrap their causes.
var (
	// ErrParked means that the run cannot go on safely. Mostly a step may have
	// taken effect, and sending it again could repeat that. Call an operator.
	ErrParked = steprun.ErrParked

	// ErrDiverged means that a rerun made another step than the one recorded,
	// changed its request, or ended early. The message names the step and the
	// fields. Nothing was sent. Put back the code or the input, and retry.
	ErrDiverged = steprun.ErrDiverged

	// ErrInDoubt means that a step has no answer. Retry under the same identity;
	// if nobody does, the service will.
	ErrInDoubt = steprun.ErrInDoubt

	// ErrMisuse means that a step broke a rule, which the message names. It was not sent. Fix the code.
	ErrMisuse = steprun.ErrMisuse
)

// A step's function returns these, or errors that wrap them, to say what the provider's reply means.
var (
	// ErrUnavailable and ErrRateLimited mean that the provider certainly did
	// nothing. They are never replayed: the run ends in doubt, and the next sends the step.
	ErrUnavailable = steprun.ErrUnavailable
	ErrRateLimited = steprun.ErrRateLimited

	// ErrKeyInUse means that an earlier request with the key is still under way. Do waits and asks again.
	ErrKeyInUse = steprun.ErrKeyInUse

	// ErrKeyReused means that the provider has seen the key with another request. The run has diverged.
	ErrKeyReused = steprun.ErrKeyReused

	// ErrFault is a failure inside the provider, such as a 500. It parks the run if
	// the provider ReplaysFailures, and otherwise leaves the step in doubt.
	ErrFault = steprun.ErrFault

	// ErrFaultReplayed is a fault that the provider says it will give again for this key. It parks the run.
	ErrFaultReplayed = steprun.ErrFaultReplayed
)

// Failure is a provider's definite "no", such as a declined card: the step took
// no effect. It is recorded and replayed like any answer. Do returns it bare,
// without whatever wrapped it, so that the first run and a replay see the same.
type Failure struct {
	Code string
	// Detail is whatever else the handler needs. It is sealed, and left out of the message.
	Detail string
}

const noCode = "failed"

// Fail returns a [*Failure] for a step's function to return. errors.Is compares failures by code.
func Fail(code string) error { return &Failure{Code: code} }

func (f *Failure) Error() string { return "the provider refused: " + f.Code }

// Is reports whether target is a failure with the same code.
func (f *Failure) Is(target error) bool {
	other, ok := target.(*Failure)
	return ok && cmp.Or(other.Code, noCode) == cmp.Or(f.Code, noCode)
}
