package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
)

// An HTTP handler turns the errors of its writes into a status. A write conflict,
// which a transaction is meant to retry, then looks like any other failure, and
// neither MongoDB nor the driver says afterwards which it was. But a conflict needs
// a rival, so a handler is rerun only for as long as there are signs of one.

const (
	// leastRuns is how often any handler that fails a write is run.
	leastRuns = 3
	// calmFor is how long one that answers 500 or more is rerun after the last sign of a rival.
	calmFor = time.Second
	// rerunFor bounds its reruns whatever the signs. It outlasts the transaction of a process that has died.
	rerunFor = 10 * time.Second

	codeNoSuchTransaction = 251
)

// suspicion is what a request's failed writes have shown so far.
type suspicion struct {
	// clock is the server's when the latest run began. Any commit moves it, and so does the abort between two runs.
	clock bson.Raw
	// runs counts those that failed a write and answered with an error status.
	runs        int
	first, sign time.Time
	// company says that something else was writing, or may have been.
	company bool
}

// judge decides whether an error status stands. Any failed write ends the transaction.
func (e *exchange) judge(ctx context.Context, run *call.Run) error {
	if !run.UsedDriver() {
		return call.ErrDeclined // the errors of tracked documents stay with the run, whatever the handler makes of them
	}
	ctx = run.Transaction(ctx)
	records := run.Service.Store.Collection(run.Service.Namespace(record.Suffix))
	err := records.FindOne(ctx, bson.D{{Key: "_id", Value: string(e.id)}}).Err()
	if err == nil || errors.Is(err, mongo.ErrNoDocuments) {
		return call.ErrDeclined
	}
	if !mongostore.HasCode(err, codeNoSuchTransaction) {
		return ownFailure(err)
	}
	if e.broken.runs++; e.broken.runs == 1 {
		e.broken.first, e.broken.sign = time.Now(), time.Now()
	}
	// A status under 500 mostly stands for a duplicate key, which lasts.
	if e.last.Status >= http.StatusInternalServerError && e.hasRival(ctx, records.Database().Client()) || e.broken.runs < leastRuns {
		return errPresumedConflict
	}
	return call.ErrDeclined // a 503 would only bring the client back for the same
}

// hasRival reports whether the failed write may well have been a conflict.
func (e *exchange) hasRival(ctx context.Context, client *mongo.Client) bool {
	b := &e.broken
	open, oldest, err := openTransactions(mongostore.Outside(ctx), client)
	b.company = b.company || open || err != nil || !bytes.Equal(b.clock, mongo.SessionFromContext(ctx).ClusterTime())
	if err != nil || oldest > calmFor/2 {
		b.sign = time.Now()
	}
	if won := e.rerunWon.Load(); won != nil && won.After(b.sign) {
		b.sign = *won
	}
	return b.company && time.Since(b.sign) < calmFor && time.Since(b.first) < rerunFor
}

// noteSuccess tells the route's other requests that failed writes do pass just now.
func (e *exchange) noteSuccess() {
	if e.broken.runs > 0 {
		e.rerunWon.Store(new(time.Now()))
	}
}

// openTransactions looks at those of our own database user, which takes no privilege on a replica set.
func openTransactions(ctx context.Context, client *mongo.Client) (open bool, oldest time.Duration, err error) {
	var found []struct {
		Micros int64 `bson:"micros"`
	}
	err = mongostore.Bounded(ctx, 0, func(ctx context.Context) error {
		admin := client.Database("admin", options.Database().SetReadConcern(readconcern.Local()).SetReadPreference(readpref.Primary()))
		cursor, err := admin.Aggregate(ctx, bson.A{
			bson.M{"$currentOp": bson.M{"idleSessions": true}},
			bson.M{"$match": bson.M{"transaction.timeOpenMicros": bson.M{"$exists": true}}},
			bson.M{"$group": bson.M{"_id": nil, "micros": bson.M{"$max": "$transaction.timeOpenMicros"}}},
		})
		if err != nil {
			return err
		}
		return cursor.All(ctx, &found)
	})
	if len(found) == 0 {
		return false, 0, err
	}
	return true, time.Duration(found[0].Micros) * time.Microsecond, err
}

// ownFailure makes a 503 of a passing error that the transaction does not retry.
func ownFailure(err error) error {
	var labelled mongo.LabeledError
	if err == nil || !mongostore.Temporary(err) || errors.As(err, &labelled) && labelled.HasErrorLabel("TransientTransactionError") {
		return err
	}
	return fmt.Errorf("%w: %w", inbox.ErrUnavailable, err)
}

// errPresumedConflict has the handler rerun as after a write conflict: with pauses, and by ending the transactions of dead processes.
var errPresumedConflict = fmt.Errorf("a write of the handler failed, perhaps by a %w", store.ErrWriteConflict)
