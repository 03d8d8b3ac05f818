package mongostore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/store"
)

const (
	codeUnauthorized        = 13
	codeNamespaceExists     = 48
	codeCommandNotFound     = 59
	codeWriteConflict       = 112
	codeCommandNotSupported = 115
	codeValidationFailed    = 121
	codeQueryPlanKilled     = 175
	codeCursorKilled        = 237
	codeNoSuchTransaction   = 251
	codeDuplicateKey        = 11000
	codeInterrupted         = 11601

	labelTransient = "TransientTransactionError"
)

// temporaryCodes are the server's errors for elections, shutdowns, unreachable
// hosts, lock and replication timeouts, killed operations and moving chunks.
var temporaryCodes = []int{
	6, 7, 24, 43, 50, 63, 64, 89, 91, 133, 134, 150, 175, 189, 225, 237, 239, 246, 249, 251, 262, 365,
	9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436,
}

// HasCode reports whether err carries one of the server's error codes.
func HasCode(err error, codes ...int) bool {
	var coded interface{ ErrorCodes() []int }
	return errors.As(err, &coded) && slices.ContainsFunc(coded.ErrorCodes(), func(code int) bool { return slices.Contains(codes, code) })
}

func hasLabel(err error, label string) bool {
	var labelled mongo.LabeledError
	return errors.As(err, &labelled) && labelled.HasErrorLabel(label)
}

// interrupted reports whether a command may still be on its way or running.
func interrupted(err error) bool {
	return mongo.IsNetworkError(err) || mongo.IsTimeout(err) || errors.Is(err, context.Canceled)
}

// Temporary reports whether the same command may well succeed a moment later.
func Temporary(err error) bool {
	if errors.Is(err, mongo.ErrClientDisconnected) {
		return false
	}
	// Those waiting for a connection when the driver clears its pool get an error with no label.
	var cleared interface{ Retryable() bool }
	if errors.As(err, &cleared) && cleared.Retryable() {
		return true
	}
	return interrupted(err) || hasLabel(err, labelTransient) || hasLabel(err, "RetryableWriteError") ||
		hasLabel(err, "RetryableError") || HasCode(err, temporaryCodes...)
}

// classify gives the error of one of the store's own commands its class, if it has one.
func classify(err error) error { return classifyAs(err, err != nil && Temporary(err)) }

// classifyCallback is stricter than classify. A callback's timeout or network
// error may be about something else than MongoDB, and is its own to report.
func classifyCallback(err error) error {
	// With these codes, another process took this one for dead and ended its session.
	return classifyAs(err, hasLabel(err, labelTransient) || HasCode(err, codeInterrupted, codeQueryPlanKilled, codeCursorKilled))
}

func classifyAs(err error, temporary bool) error {
	switch {
	case err == nil:
		return nil
	case HasCode(err, codeWriteConflict):
		return fmt.Errorf("%w: %w", store.ErrWriteConflict, err)
	case HasCode(err, codeNoSuchTransaction):
		return fmt.Errorf("%w: %w", store.ErrTransactionGone, err)
	case temporary:
		return fmt.Errorf("%w: %w", store.ErrTemporary, err)
	}
	return err
}
