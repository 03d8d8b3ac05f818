package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/operation"
)

const (
	reasonInvalid       = "invalid"
	reasonInvalidEntity = "invalid-entity"
	reasonUnstamped     = "unstamped"
	reasonTooLarge      = "too-large"
	reasonUnknown       = "outcome-unknown"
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
	// checked is only where the gateway has found the request at fault.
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

// mappings serves both directions. The first match wins, so doubt comes first.
func mappings() []mapping {
	const again = "; send the same request again"
	return []mapping{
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
	doubtful := errors.Is(err, inbox.ErrOutcomeUnknown)
	if doubtful && !repeatable {
		return *inDoubt()
	}
	if own, ok := errors.AsType[*Problem](err); ok && !doubtful && !own.remote && own.Status >= 400 && own.Status <= 599 {
		return *own
	}
	if refusal, ok := errors.AsType[*operation.Refusal](err); ok && !doubtful {
		return Problem{Status: http.StatusUnprocessableEntity, Code: refusal.Code}
	}
	for _, known := range mappings() {
		if !errors.Is(err, known.err) {
			continue
		}
		if known.shown == checked || known.shown == inChain && r.Header[hopsHeader] == nil {
			break
		}
		return Problem{Status: known.status, Reason: known.reason, Detail: known.detail, retry: known.shown == retryable}
	}
	return Problem{Status: http.StatusInternalServerError, Reason: reasonInternal}
}
