package steprun

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

// Errors that reach users are documented where package step exports them.
var (
	ErrInDoubt  = call.ErrStepInDoubt
	ErrDiverged = errors.New("the run has diverged from its record")
	ErrParked   = call.ErrStepParked
	ErrMisuse   = call.ErrStepMisuse

	ErrUnavailable   = errors.New("the provider is unavailable and did nothing")
	ErrRateLimited   = errors.New("the provider is limiting requests and did nothing")
	ErrKeyInUse      = errors.New("the provider is still working on a request with this key")
	ErrKeyReused     = errors.New("the provider has seen this key with another request")
	ErrFault         = errors.New("the provider failed while working on the request")
	ErrFaultReplayed = errors.New("the provider keeps a fault under this key")
)

// ErrAgain means that the record has passed to another runner, so the arrival starts over.
var ErrAgain = errors.New("another runner has the call's steps")

// ErrNotDue means that a run which the service was about to finish needs it no longer.
var ErrNotDue = errors.New("the run is not due")

// halt is why a run sends and commits nothing more.
type halt struct {
	err error
	// state and reason go into the record.
	state  steprecord.State
	reason string
	// provisional marks a halt that may rest on a state which never commits, so a rerun is free of it.
	provisional bool
}

func halted(state steprecord.State, sentinel error, reason string) *halt {
	return &halt{err: fmt.Errorf("%w: %s", sentinel, reason), state: state, reason: reason}
}

// because adds a cause for the caller alone, since it may quote a request.
func (h *halt) because(cause error) *halt {
	h.err = fmt.Errorf("%w: %w", h.err, cause)
	return h
}

func interrupted(err error) *halt {
	return &halt{err: err, state: steprecord.Waiting, reason: "it was interrupted"}
}

// passing reports whether the same call may well succeed later with nobody's help.
func passing(err error) bool {
	return slices.ContainsFunc([]error{
		context.Canceled, context.DeadlineExceeded, ErrAgain, ErrInDoubt, call.ErrStopped, call.ErrOverloaded,
		engine.ErrConflict, store.ErrUnavailable, store.ErrOutcomeUnknown, engine.ErrRerun,
	}, func(kind error) bool { return errors.Is(err, kind) })
}
