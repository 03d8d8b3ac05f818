package commit

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// attempt is an open transaction.
type attempt struct {
	*mongo.Session
	// holds is set once the transaction may have written.
	holds bool
	// collections are those that it may have written to, as far as the engine knows.
	collections []string
}

// transaction makes one attempt. Any error but [ErrOutcomeUnknown] means that
// nothing committed. Whatever happens, the transaction is not left open.
func (e *Engine) transaction(ctx context.Context, body func(context.Context, *attempt) error) (err error) {
	session, err := e.sessions.take(ctx)
	if err != nil {
		return err
	}
	open := &attempt{Session: session, collections: append(make([]string, 0, 4), e.Name)}
	ended := false // for certain, on the server
	defer func() { e.sessions.give(open, ended) }()

	if err = session.StartTransaction(e.transactionOptions()); err != nil {
		return err
	}
	inside := mongo.NewSessionContext(ctx, session)
	if err = body(inside, open); err == nil {
		err = ctx.Err()
	}
	if err != nil {
		ended = ctx.Err() == nil && e.abort(inside, open, err)
		return err
	}
	err = e.commit(ctx, session)
	ended = err == nil
	return err
}

func (e *Engine) transactionOptions() *options.TransactionOptionsBuilder {
	// On one replica set a majority transaction reads one snapshot anyway, and a newer one.
	isolation := readconcern.Majority()
	if e.Sharded() {
		isolation = readconcern.Snapshot()
	}
	return options.Transaction().SetReadConcern(isolation).SetWriteConcern(writeconcern.Majority()).SetReadPreference(readpref.Primary())
}

// abort reports whether the transaction is known to have ended.
func (e *Engine) abort(ctx context.Context, open *attempt, cause error) bool {
	// A command that is still on its way could open the transaction after an abort.
	if interrupted(cause) || !open.TransactionRunning() {
		return false
	}
	// A conflict has aborted already, and an abort would cost a flush of the journal. Other shards may not have heard.
	if open.holds || e.Sharded() || !HasCode(cause, codeWriteConflict) {
		err := Bounded(ctx, 0, func(ctx context.Context) error {
			return e.admin.RunCommand(ctx, bson.D{{Key: "abortTransaction", Value: 1}}).Err()
		})
		if err != nil && !HasCode(err, codeNoSuchTransaction) {
			return false
		}
	}
	// The driver's own abort hides whether it arrived. Under an ended context it only resets the session.
	ended, end := context.WithCancel(ctx)
	end()
	return open.AbortTransaction(ended) == nil
}

// commit asks until the server says what happened. Only one answer means "not
// committed": any other error may follow an earlier try that went through.
func (e *Engine) commit(ctx context.Context, session *mongo.Session) error {
	var patience Patience
	for {
		err := Bounded(ctx, 0, session.CommitTransaction)
		switch {
		case err == nil, HasCode(err, codeNoSuchTransaction) && hasLabel(err, labelTransient):
			return err
		case !errors.Is(err, mongo.ErrClientDisconnected) && patience.Wait(ctx, OutageLimit-commandLimit):
			e.Telemetry.Retry("commit")
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", ErrOutcomeUnknown, ctx.Err())
		default:
			e.Log.Error().Err(err).Msg("the result of a commit could not be learned")
			return because(ErrOutcomeUnknown, err)
		}
	}
}
