package call

import (
	"errors"
	"slices"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/telemetry"
)

// outcome names how the call ended, for metrics and logs.
func (a *Arrival[Out]) outcome(err error) telemetry.Outcome {
	switch {
	case err == nil && a.Replayed:
		return telemetry.Replayed
	case err == nil && a.Committed:
		return telemetry.Committed
	case err == nil:
		return telemetry.Answered
	case firstOf(err, store.ErrOutcomeUnknown, ErrStepInDoubt, ErrStepParked) != nil:
		return telemetry.Unknown
	case Refused(err):
		return telemetry.Refused
	case errors.Is(err, record.ErrUnstamped):
		return telemetry.Unstamped
	case firstOf(err, engine.ErrConflict, store.ErrUnique) != nil:
		return telemetry.Conflict
	case firstOf(err, record.ErrInvalid, record.ErrIdentityReused, record.ErrInputChanged) != nil:
		return telemetry.Refused
	}
	return telemetry.Failed
}

// log names a fault in the user's code or data, but never prints err, since a handler's may quote its input.
func (a *Arrival[Out]) log(outcome telemetry.Outcome, err error) {
	event := a.Service.Log.Debug
	fault := firstOf(err, ErrUndeclaredRefusal, ErrInvalidEntity, chain.ErrUnrepeatable, chain.ErrLoop, ErrStepMisuse,
		record.ErrDamaged, store.ErrTooLarge, engine.ErrChangedTwice)
	if fault != nil {
		event = a.Service.Log.Error
	}
	event().Str("operation", a.Name).Str("id", a.Identity.ID).Str("outcome", string(outcome)).Err(fault).Msg("call")
}

// ErrDeclined rolls back the run of an HTTP handler that answered 400 or more.
var ErrDeclined = errors.New("the handler answered with an error status")

// isAnswer reports whether a handler's error says something about its documents, and so must be true of them.
func isAnswer(err error) bool {
	return Refused(err) || firstOf(err, ErrDeclined, store.ErrUnique) != nil
}

// firstOf returns the first of the kinds that err matches, or nil.
func firstOf(err error, kinds ...error) error {
	if at := slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(err, kind) }); at >= 0 {
		return kinds[at]
	}
	return nil
}
