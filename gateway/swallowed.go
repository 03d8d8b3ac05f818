package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/private"
	"github.com/oncebox/oncebox/internal/record"
)

// An HTTP handler turns the errors of its writes into a status. A write conflict,
// which a transaction is meant to retry, then looks like any other failure.

const (
	// rerunFor is how long a handler is rerun while it fails a write and answers
	// 500 or more. It outlasts the transaction of a process that has died.
	rerunFor = 10 * time.Second
	// declinedRuns is how often one that answers 400 to 499 is run. That is mostly a duplicate key, which lasts.
	declinedRuns = 3

	codeWriteConflict     = 112
	codeNoSuchTransaction = 251
)

func (e *exchange) records() *mongo.Collection {
	engine := private.Of(e.box)
	return engine.Database().Collection(engine.Name + record.Suffix)
}

// claim holds the record's _id until the transaction ends, and leaves nothing
// behind. A twin in another process then conflicts here, where the error is
// seen, and waits for the first reply without running the handler.
func (e *exchange) claim(ctx context.Context) error {
	id := bson.D{{Key: "_id", Value: string(e.id)}}
	_, err := e.records().InsertOne(ctx, id)
	if mongo.IsDuplicateKeyError(err) {
		return commit.ErrGuard
	}
	if err == nil {
		_, err = e.records().DeleteOne(ctx, id)
	}
	return ownFailure(err)
}

// judge decides whether an error status stands. Any failed write ends the
// transaction, though MongoDB does not say afterwards what the failure was.
func (e *exchange) judge(ctx context.Context) error {
	err := e.records().FindOne(ctx, bson.D{{Key: "_id", Value: string(e.id)}}).Err()
	if err == nil || errors.Is(err, mongo.ErrNoDocuments) {
		return errDeclined
	}
	if !commit.HasCode(err, codeNoSuchTransaction) {
		return ownFailure(err)
	}
	if e.broken++; e.broken == 1 {
		e.brokenSince = time.Now()
	}
	// By then the failure is taken to last, and a 503 would only bring the client back for the same.
	if e.broken >= declinedRuns && (e.last.Status < http.StatusInternalServerError || time.Since(e.brokenSince) > rerunFor) {
		return errDeclined
	}
	return presumedConflict{}
}

// ownFailure makes a 503 of a passing error that the transaction does not retry.
func ownFailure(err error) error {
	var labelled mongo.LabeledError
	if err == nil || !commit.Passing(err) || errors.As(err, &labelled) && labelled.HasErrorLabel("TransientTransactionError") {
		return err
	}
	return fmt.Errorf("%w: %w", inbox.ErrUnavailable, err)
}

// presumedConflict is retried as a write conflict is: with pauses, and by ending the transactions of dead processes.
type presumedConflict struct{}

func (presumedConflict) Error() string     { return "a write of the handler failed" }
func (presumedConflict) ErrorCodes() []int { return []int{codeWriteConflict} }
