package inbox

import (
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/guard"
	"github.com/oncebox/oncebox/internal/record"
)

// Calls through package operation return these too. Test for them with errors.Is.
var (
	// ErrUnstamped means that the call had no identity, and nothing ran. Tell the caller to send one.
	ErrUnstamped = record.ErrUnstamped

	// ErrIdentityReused means that the identity is recorded for another
	// operation or another entry. Tell the caller to use a new one.
	ErrIdentityReused = record.ErrIdentityReused

	// ErrInputChanged means that the call asked for its input to be compared, and
	// the first arrival had another. Tell the caller.
	ErrInputChanged = record.ErrInputChanged

	// ErrInvalid means that the request or its input is wrong; the message names
	// the part. Show it to the caller.
	ErrInvalid = record.ErrInvalid

	// ErrOutcomeUnknown means that the call may have committed. A retry under the
	// same identity settles it, if the operation is `once`.
	ErrOutcomeUnknown = commit.ErrOutcomeUnknown

	// ErrUnavailable means that MongoDB could not be reached for 30 seconds. Retry under the same identity.
	ErrUnavailable = commit.ErrUnavailable

	// ErrConflict means that the call lost to other writers and changed nothing. Retry under the same identity.
	ErrConflict = commit.ErrConflict

	// ErrOverloaded means that 50,000 calls are already under way. Retry later under the same identity.
	ErrOverloaded = guard.ErrOverloaded

	// ErrStopped means that the box is closed, or the component is not running. Retry on another instance.
	ErrStopped = guard.ErrStopped

	// ErrTooLarge means that a reply, an entity or an event is over its limit. Nothing was written.
	ErrTooLarge = commit.ErrTooLarge

	// ErrDamagedRecord means that the call was made before but its record cannot
	// be read as its reply. The call does not run again. Call an operator.
	ErrDamagedRecord = record.ErrDamaged

	// ErrPanic means that the handler panicked. Nothing was written, and the stack is logged. Fix the code.
	ErrPanic = guard.ErrPanic

	// ErrInTransaction means that [Once] was called inside a transaction, which it could not join. Fix the code.
	ErrInTransaction = commit.ErrInTransaction

	// ErrAborted means that the callback swallowed a write error, or ended the transaction itself. Fix the code.
	ErrAborted = commit.ErrAborted

	// ErrNoTransactions means that the storage is not a MongoDB replica set or sharded cluster. Fix the deployment.
	ErrNoTransactions = commit.ErrNoTransactions
)
