// Package store is the contract between the engine and a database: keys, writes,
// transactions and the classes of errors. It imports no driver client.
//
// Package mongostore implements it with MongoDB's commands, and the engine's
// simulation implements it in memory. One contract test runs against both.
package store

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Documents is the result of a read by keys. A missing document has no entry.
type Documents map[Key]bson.Raw

// Reader reads documents, inside a transaction or outside any.
type Reader interface {
	// Read returns the documents with the given keys, which are distinct.
	Read(ctx context.Context, keys []Key) (Documents, error)
	// Find returns the documents that match a query, or [ErrTooLarge] if they take over [MaxCallBytes].
	Find(ctx context.Context, query Query) ([]bson.Raw, error)
}

// Query selects documents of one collection.
type Query struct {
	Namespace Namespace
	// Sort may be nil.
	Filter, Sort bson.Raw
	Limit        int
}

// Store is a database with transactions under snapshot isolation.
//
// Its own Read returns only durable data, which may be old. It reads collections
// in the order of their names, so a document is read before the inbox beside it.
// Its own Find returns the newest data, which may not be durable yet.
type Store interface {
	Reader
	// Match applies a query to the given documents instead of the stored ones.
	Match(ctx context.Context, query Query, docs []bson.Raw) ([]bson.Raw, error)
	// Begin opens a transaction. Its snapshot has every write to the keys in
	// current that was acknowledged before. A write to any other key that the
	// snapshot lacks shows up as a conflict when the transaction writes that key.
	Begin(ctx context.Context, current []Key) (Transaction, error)
	// Lags reports whether a snapshot can lack an acknowledged write to a key that Begin was not given.
	Lags() bool
	// Constraints says what the database itself checks in a collection.
	Constraints(ctx context.Context, namespace Namespace) Constraints
	// Blocked is told how long some work has been meeting write conflicts, so
	// that the store can end the transactions of processes that have died.
	Blocked(waited time.Duration)
}

// Transaction is one attempt at a transaction. It must end with Commit or Abort.
// After an error from any other method, only Abort may be called.
type Transaction interface {
	Reader
	// Lock keeps all other writers from the documents that exist, and returns them.
	// It must be the first call. Unless Unlock follows, each of those documents must be
	// written before the commit, with no comparison and no read of it in between.
	// The commit then shows the lock to change streams, as a change that is undone at once.
	Lock(ctx context.Context, keys []Key) (Documents, error)
	// Unlock starts the transaction again from a new snapshot, so that nothing of Lock is
	// committed. The locks are given up as late as they can be: with the next command.
	Unlock()
	// Write applies writes in order.
	Write(ctx context.Context, writes []Write) error
	// Commit returns nil once the writes, and all that the transaction read, are
	// durable. Any error but [ErrOutcomeUnknown] means that nothing was committed.
	Commit(ctx context.Context) error
	// Abort ends the transaction. cause is the error that stopped it, or nil.
	Abort(ctx context.Context, cause error)

	// Lend returns a context in which a callback's own commands join the transaction.
	Lend(ctx context.Context) context.Context
	// Classify gives an error of such a command its class, as the other methods do for theirs.
	Classify(err error) error
	// SamePrimary reports whether there has been no election since the transaction
	// began. It may be called after Abort, to learn whether what was read can be trusted.
	SamePrimary(ctx context.Context) (bool, error)
}

// Constraints are the rules by which a database may refuse a state of a document.
type Constraints struct {
	// Validated means that any change may be refused.
	Validated bool
	// Unique has the top-level fields under unique indexes other than that on _id.
	Unique map[string]bool
	// Unknown means that the rules could not be read, so the worst must be assumed.
	Unknown bool
}
