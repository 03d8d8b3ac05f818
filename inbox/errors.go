package inbox

import (
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
)

// Calls through package operation return these too. Test for them with errors.Is.
var (
	// ErrNotFound means that a tracked document or an entry is missing, or the entry is deleted. Show it to the caller.
	ErrNotFound = call.ErrNotFound

	// ErrUnique means that a unique index, which the message names, already holds the value. Show it to the caller.
	ErrUnique = store.ErrUnique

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
	ErrOutcomeUnknown = store.ErrOutcomeUnknown

	// ErrUnavailable means that MongoDB could not be reached for 30 seconds. Retry under the same identity.
	ErrUnavailable = store.ErrUnavailable

	// ErrConflict means that the call lost to other writers and changed nothing. Retry under the same identity.
	ErrConflict = engine.ErrConflict

	// ErrOverloaded means that 50,000 calls are already under way. Retry later under the same identity.
	ErrOverloaded = call.ErrOverloaded

	// ErrStopped means that the box is closed, or the component is not running. Retry on another instance.
	ErrStopped = call.ErrStopped

	// ErrTooLarge means that a reply, a document, an event or all that a call uses is over its limit. Nothing was written.
	ErrTooLarge = store.ErrTooLarge

	// ErrDamagedRecord means that the call was made before but its record cannot
	// be read as its reply. The call does not run again. Call an operator.
	ErrDamagedRecord = record.ErrDamaged

	// ErrPanic means that the handler panicked. Nothing was written, and the stack is logged. Fix the code.
	ErrPanic = call.ErrPanic

	// ErrInTransaction means that [Once] was called inside a transaction, which it could not join. Fix the code.
	ErrInTransaction = call.ErrInTransaction

	// ErrAborted means that the callback swallowed a write error, or ended the transaction itself. Fix the code.
	ErrAborted = store.ErrAborted

	// ErrInvalidEntity means that a document as stored does not fit its Go type, or as
	// changed cannot be stored or would break its schema. Nothing was written. Fix the code or the data.
	ErrInvalidEntity = call.ErrInvalidEntity

	// ErrNoCall means that a tracked collection was used outside a running callback or
	// handler, or was changed in a handler that commits nothing. Fix the code.
	ErrNoCall = call.ErrNoCall

	// ErrChangedTwice means that a callback changed a document through the driver, and then
	// also the tracked value that it had got before. Nothing was written. Get the document again first.
	ErrChangedTwice = engine.ErrChangedTwice

	// ErrUntrackable means that the guarantees cannot hold on a collection; the message says why. Fix the deployment or the code.
	ErrUntrackable = mongostore.ErrNotKeyed

	// ErrNoTransactions means that the storage is not a MongoDB replica set or sharded cluster. Fix the deployment.
	ErrNoTransactions = store.ErrNoTransactions
)

// Refusal is a call's own "no", with its reason in the field Code and any details
// in Cause. It changes nothing and is not remembered.
type Refusal = call.Refusal

// Refuse returns a [*Refusal] for a callback or a handler to return. errors.Is compares refusals by code.
func Refuse(code string) error { return &Refusal{Code: code} }

// RefuseBecause is [Refuse] with details for the caller, who finds them in the
// refusal's Cause. Over HTTP they are sent as JSON. They are never logged or stored.
func RefuseBecause(code string, cause any) error { return &Refusal{Code: code, Cause: cause} }
