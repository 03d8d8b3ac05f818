package commit

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Errors that reach users are documented where the public packages export them.
var (
	ErrNoTransactions = errors.New("the storage has no transactions")
	ErrOutcomeUnknown = errors.New("the commit may or may not have happened; retry under the same identity")
	ErrUnavailable    = errors.New("MongoDB is unavailable and nothing was written; retry under the same identity")
	ErrConflict       = errors.New("lost a race with another write and nothing was written; retry under the same identity")
	ErrUnique         = errors.New("a unique index already holds that value")
	ErrTooLarge       = errors.New("too large to store")
	ErrInTransaction  = errors.New("the context is already in a transaction")
	ErrAborted        = errors.New("the transaction ended inside the callback")
)

// Errors that tell the submitter of a job to read again.
var (
	// ErrStale means that an entry is no longer in the state that the job replaces.
	ErrStale = errors.New("the entry has changed")
	// ErrRedo means that a job which this one was built on did not commit.
	ErrRedo = errors.New("built on a state that did not commit")
	// ErrGuard means that an [Insert] met its _id, or an [Update] or a [Delete] matched nothing.
	ErrGuard = errors.New("a guarded write found another state")
)

// Superseded is [ErrStale] where the state that won is known. It may not be durable yet.
type Superseded struct{ By *State }

func (s *Superseded) Error() string { return ErrStale.Error() }

// Unwrap returns [ErrStale].
func (s *Superseded) Unwrap() error { return ErrStale }

// errMismatch is a group's form of ErrStale and ErrGuard: the server gives only a count.
var errMismatch = errors.New("fewer documents matched than were written")

// errNoJobs ends a transaction that has nothing left to write.
var errNoJobs = errors.New("no job is left")

const (
	codeCommandNotFound     = 59
	codeWriteConflict       = 112
	codeCommandNotSupported = 115
	codeNoSuchTransaction   = 251
	codeDuplicateKey        = 11000
	codeInterrupted         = 11601
	codeQueryPlanKilled     = 175
	codeCursorKilled        = 237

	labelTransient = "TransientTransactionError"
)

// passingCodes are the server's errors for elections, shutdowns, unreachable
// hosts, lock and replication timeouts, killed operations and moving chunks.
var passingCodes = []int{
	6, 7, 24, 43, 50, 63, 64, 89, 91, 133, 134, 150, 175, 189, 225, 237, 239, 246, 249, 251, 262, 365,
	9001, 10107, 11600, 11601, 11602, 13388, 13435, 13436,
}

// statementError is the server's refusal of one statement.
type statementError struct {
	statement *statement
	code      int
	message   string
}

func (e *statementError) ErrorCodes() []int { return []int{e.code} }

func (e *statementError) Error() string {
	return fmt.Sprintf("MongoDB refused a write to %s with code %d: %s", e.statement.Collection, e.code, e.message)
}

var duplicateIndex = regexp.MustCompile(`index: (.+?) (?:collation|dup key):`)

// verdict is the error for the job that the statement belongs to. It leaves
// out the server's message about a duplicate, which quotes the value.
func (e *statementError) verdict() error {
	if e.code != codeDuplicateKey {
		return e
	}
	index := "unknown"
	if found := duplicateIndex.FindStringSubmatch(e.message); found != nil {
		index = found[1]
	}
	switch {
	case index != "_id_":
		return fmt.Errorf("%w: index %s of %s", ErrUnique, index, e.statement.Collection)
	case e.statement.entity:
		return ErrStale
	}
	return ErrGuard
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

// Passing reports whether the same command may well succeed a moment later.
func Passing(err error) bool {
	if errors.Is(err, mongo.ErrClientDisconnected) {
		return false
	}
	// Those waiting for a connection when the driver clears its pool get an error with no label.
	var cleared interface{ Retryable() bool }
	if errors.As(err, &cleared) && cleared.Retryable() {
		return true
	}
	return interrupted(err) || hasLabel(err, labelTransient) || hasLabel(err, "RetryableWriteError") ||
		hasLabel(err, "RetryableError") || HasCode(err, passingCodes...)
}

// because keeps the cause's text but not its labels, which would make an
// enclosing transaction take the error for its own.
func because(sentinel, cause error) error { return fmt.Errorf("%w: %s", sentinel, cause.Error()) }
