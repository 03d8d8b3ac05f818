package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

const (
	reasonInvalid       = "invalid"
	reasonInvalidEntity = "invalid-entity"
	reasonUnstamped     = "unstamped"
	reasonTooLarge      = "too-large"
	reasonUnknown       = "outcome-unknown"
	reasonStepInDoubt   = "step-in-doubt"
	reasonStepFailed    = "step-failed"
	reasonInternal      = "internal"
)

// audience says when an error is shown as itself rather than as a bare 500.
type audience int

const (
	always audience = iota
	// retryable is always, with Retry-After.
	retryable
	// inChain is only to a caller whose own chain of calls is at fault.
	inChain
	// checked is only where the gateway itself has found the request at fault.
	checked
)

type mapping struct {
	err    error
	status int
	reason string
	shown  audience
	// detail is fixed, since an error's own text may come from a nested call.
	detail string
}

// wrappers is how many of the first mappings are for errors that outweigh whatever they wrap.
const wrappers = 5

// mappings serves both directions. The first match wins.
func mappings() []mapping {
	const again = "; send the same request again"
	return []mapping{
		{step.ErrParked, 500, "parked", always, "the call is unfinished, and waits for an operator"},
		{step.ErrDiverged, 409, "diverged", always, "the call is unfinished, and this request does not continue it"},
		{step.ErrInDoubt, 503, reasonStepInDoubt, retryable, "the call is unfinished" + again},
		{step.ErrMisuse, 500, "misuse", checked, ""},
		{inbox.ErrOutcomeUnknown, 503, reasonUnknown, retryable, "the call may or may not have happened" + again},
		{inbox.ErrUnavailable, 503, "unavailable", retryable, "the service is unavailable" + again},
		{inbox.ErrOverloaded, 503, "overloaded", retryable, "the service is overloaded" + again},
		{inbox.ErrStopped, 503, "stopped", retryable, "this instance is not taking calls" + again},
		{inbox.ErrConflict, 409, "conflict", retryable, "the call lost a race with another" + again},
		{operation.ErrUnique, 409, "unique", always, "a value that must be unique is taken"},
		{operation.ErrNotFound, 404, "not-found", always, "no such entry"},
		{operation.ErrStaleVersion, 412, "stale-version", always, "the entry is not at the stated version"},
		{inbox.ErrInputChanged, 422, "input-changed", always, "the key was first used with another input"},
		{inbox.ErrIdentityReused, 422, "identity-reused", always, "the key was first used for another call"},
		{inbox.ErrTooLarge, 422, reasonTooLarge, always, "the result is too large to store"},
		{inbox.ErrInvalid, 400, reasonInvalid, always, "the request is not valid"},
		{operation.ErrInvalidEntity, 422, reasonInvalidEntity, checked, ""},
		{inbox.ErrUnstamped, 400, reasonUnstamped, checked, ""},
		{chain.ErrUnrepeatable, 500, "unrepeatable", inChain, chain.ErrUnrepeatable.Error()},
		{chain.ErrLoop, 508, "loop", inChain, chain.ErrLoop.Error()},
		{context.DeadlineExceeded, 503, "timeout", retryable, "the call ran out of time" + again},
		{context.Canceled, 503, "canceled", retryable, "the call was cut short" + again},
	}
}

// inDoubt has no Retry-After: without `once`, a retry could make the change twice.
func inDoubt() *Problem {
	return &Problem{Status: http.StatusInternalServerError, Reason: reasonUnknown,
		Detail: "the call may or may not have happened, and this route cannot tell a retry from a new call; look before sending it again"}
}

// problemOf says how err is shown on a route. repeatable means that sending the request again is safe.
func problemOf(err error, r *http.Request, repeatable bool) Problem {
	known := mappings()
	at := slices.IndexFunc(known, func(m mapping) bool { return errors.Is(err, m.err) })
	if wrapsCause := at >= 0 && at < wrappers; !wrapsCause {
		if answer, ok := answerIn(err); ok {
			return answer
		}
	}
	if at < 0 || known[at].shown == checked || known[at].shown == inChain && r.Header[hopsHeader] == nil {
		return Problem{Status: http.StatusInternalServerError, Reason: reasonInternal}
	}
	m := known[at]
	if isDoubt(m.reason) && !repeatable {
		return *inDoubt()
	}
	return Problem{Status: m.status, Reason: m.reason, Detail: m.detail, retry: m.shown == retryable}
}

// answerIn finds a "no" that a handler, or the gateway itself, chose to give.
func answerIn(err error) (Problem, bool) {
	if own, ok := errors.AsType[*Problem](err); ok && !own.remote && own.Status >= 400 && own.Status <= 599 {
		return *own, true
	}
	if refusal, ok := errors.AsType[*operation.Refusal](err); ok {
		return Problem{Status: http.StatusUnprocessableEntity, Code: refusal.Code, Cause: causeOf(refusal)}, true
	}
	// The provider's code is not among the operation's `errors`, so it is not shown.
	_, failed := errors.AsType[*step.Failure](err)
	return Problem{Status: http.StatusUnprocessableEntity, Reason: reasonStepFailed, Detail: "a provider refused the call"}, failed
}

// causeOf shows an error by its message, since JSON would show most errors as {}.
func causeOf(refusal *operation.Refusal) any {
	_, marshals := refusal.Cause.(json.Marshaler)
	if err, isError := refusal.Cause.(error); isError && !marshals {
		return err.Error()
	}
	return refusal.Cause
}

func isDoubt(reason string) bool { return reason == reasonUnknown || reason == reasonStepInDoubt }
