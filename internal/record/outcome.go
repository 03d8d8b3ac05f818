package record

import (
	"errors"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/telemetry"
)

// Outcome names a failed call for metrics and logs.
func Outcome(err error) telemetry.Outcome {
	switch {
	case errors.Is(err, commit.ErrOutcomeUnknown):
		return telemetry.Unknown
	case errors.Is(err, ErrUnstamped):
		return telemetry.Unstamped
	case errors.Is(err, commit.ErrConflict), errors.Is(err, commit.ErrUnique):
		return telemetry.Conflict
	case errors.Is(err, ErrInvalid), errors.Is(err, ErrIdentityReused), errors.Is(err, ErrInputChanged):
		return telemetry.Refused
	}
	return telemetry.Failed
}
