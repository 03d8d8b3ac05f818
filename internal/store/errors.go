package store

import (
	"errors"
	"fmt"
)

// Errors that reach users are documented where the public packages export them.
var (
	ErrNoTransactions = errors.New("the storage has no transactions")
	ErrOutcomeUnknown = errors.New("the commit may or may not have happened; retry under the same identity")
	ErrUnavailable    = errors.New("MongoDB is unavailable and nothing was written; retry under the same identity")
	ErrUnique         = errors.New("a unique index already holds that value")
	ErrTooLarge       = errors.New("too large to store")
	ErrAborted        = errors.New("the transaction ended inside the callback")
)

// The classes of errors that the engine acts on. They never reach users.
var (
	// ErrWriteConflict means that another transaction holds a document, or changed
	// it after this one's snapshot. The database does not say which document.
	ErrWriteConflict = errors.New("write conflict")
	// ErrTemporary means that the same work may well succeed a moment later, as after an election.
	ErrTemporary = errors.New("temporary failure")
	// ErrTransactionGone is a temporary failure in which the database no longer knows the transaction.
	ErrTransactionGone = fmt.Errorf("%w: the transaction is gone", ErrTemporary)
	// ErrMismatch means that some write found no document to change. The database gives only a count.
	ErrMismatch = errors.New("a conditional write found another state")
)

// WriteError is the database's refusal of one write.
type WriteError struct {
	// Index is the write's place among those given to [Transaction.Write].
	Index int
	// Err is [ErrMismatch] if an insert met its own _id, and wraps [ErrUnique] for a clash in any other index.
	Err error
}

func (e *WriteError) Error() string { return e.Err.Error() }
func (e *WriteError) Unwrap() error { return e.Err }

// Because returns sentinel with the text of its cause. The cause itself is left
// out, or the transaction of an enclosing call would take it for its own and retry.
func Because(sentinel, cause error) error { return fmt.Errorf("%w: %s", sentinel, cause.Error()) }
