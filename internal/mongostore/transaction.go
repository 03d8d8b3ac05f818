package mongostore

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/internal/store"
)

// transaction is a [store.Transaction] on one of the store's sessions.
type transaction struct {
	store    *Store
	session  *mongo.Session
	election bson.ObjectID
	// sent is set once the server may have heard of the transaction, and wrote once that may hold a document.
	sent, wrote bool
	// unlocked means that the next command must start a new transaction, and restarted that one has.
	unlocked, restarted bool
	// locks are those that its writes have yet to undo, and lockedIn the collections in which it took any.
	locks    map[store.Key]lockKind
	lockedIn []store.Namespace
	// gate is the transaction that guards this one's locks, or nil.
	gate store.Transaction
	// namespaces are those that it may have written to, as far as the store knows.
	namespaces []store.Namespace
}

// Begin implements [store.Store].
func (s *Store) Begin(ctx context.Context, current []store.Key) (store.Transaction, error) {
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	if s.Sharded() && len(current) > 0 {
		// mongos takes its snapshot at the latest time that it has heard of, which may
		// be before a write through another mongos. A read brings it the shards' time.
		if _, err := s.Read(Outside(ctx), current); err != nil {
			return nil, err
		}
	}
	session, err := s.sessions.take(ctx)
	if err != nil {
		return nil, classify(err)
	}
	t := &transaction{store: s, session: session, election: s.election(), namespaces: append(make([]store.Namespace, 0, 4), s.home)}
	if err := session.StartTransaction(s.transactionOptions()); err != nil {
		s.sessions.give(t, false)
		return nil, err
	}
	return t, nil
}

// Lags implements [store.Store].
func (s *Store) Lags() bool { return s.Sharded() }

func (s *Store) transactionOptions() *options.TransactionOptionsBuilder {
	// On one replica set a majority transaction reads one snapshot anyway, and a newer one.
	isolation := readconcern.Majority()
	if s.Sharded() {
		isolation = readconcern.Snapshot()
	}
	return options.Transaction().SetReadConcern(isolation).SetWriteConcern(writeconcern.Majority()).SetReadPreference(readpref.Primary())
}

// run sends commands inside the transaction.
func (t *transaction) run(ctx context.Context, commands func(context.Context) error) error {
	if !t.session.TransactionRunning() {
		return fmt.Errorf("%w: it was aborted or committed there, so the call was not recorded; return an error to roll back", store.ErrAborted)
	}
	ctx = mongo.NewSessionContext(ctx, t.session)
	if t.unlocked {
		if err := t.restart(ctx); err != nil {
			return classify(err)
		}
	}
	t.sent = true
	return classify(commands(ctx))
}

// willWrite is told of a collection before the transaction takes any document in it.
func (t *transaction) willWrite(ctx context.Context, namespace store.Namespace) error {
	if slices.Contains(t.namespaces, namespace) {
		return nil
	}
	t.namespaces = append(t.namespaces, namespace)
	db, name := t.store.locate(namespace)
	if err := t.store.sessions.listIn(Outside(ctx), db); err != nil || name != store.MarkersCollection {
		return classify(err)
	}
	return t.store.Ensure(ctx, namespace)
}

// Unlock implements [store.Transaction].
func (t *transaction) Unlock() { t.unlocked, t.locks = true, nil }

// restart sends nothing. A server ends a session's transaction when it sees the
// next one, so the locks last until the very command that needs them.
func (t *transaction) restart(ctx context.Context) error {
	t.unlocked, t.restarted = false, true
	return errors.Join(t.forget(ctx), t.session.StartTransaction(t.store.transactionOptions()))
}

// forget ends the transaction in the driver alone, which under an ended context sends nothing.
func (t *transaction) forget(ctx context.Context) error {
	ended, end := context.WithCancel(ctx)
	end()
	return t.session.AbortTransaction(ended)
}

// sendAbort is used in place of the driver's own abort, which hides whether it arrived.
func (t *transaction) sendAbort(ctx context.Context) error {
	err := Bounded(ctx, 0, func(ctx context.Context) error {
		return t.store.admin.RunCommand(ctx, bson.D{{Key: "abortTransaction", Value: 1}}).Err()
	})
	if HasCode(err, codeNoSuchTransaction) {
		return nil
	}
	return err
}

// Abort implements [store.Transaction].
func (t *transaction) Abort(ctx context.Context, cause error) {
	defer t.openGate()
	t.release(t.abort(mongo.NewSessionContext(ctx, t.session), cause))
}

// release gives the session back. ended says whether the transaction is known to have ended.
func (t *transaction) release(ended bool) {
	sessions := &t.store.sessions
	if !ended || !t.restarted || !t.store.Sharded() {
		sessions.give(t, ended)
		return
	}
	// A shard that the second transaction did not reach still has the first, with its locks.
	t.store.tasks.Go(func(ctx context.Context) {
		err := Bounded(mongo.NewSessionContext(ctx, t.session), 0, func(ctx context.Context) error { return sessions.fence(ctx, t.lockedIn, t.session) })
		sessions.give(t, err == nil)
	})
}

// abort reports whether the transaction is known to have ended.
func (t *transaction) abort(ctx context.Context, cause error) bool {
	if !t.session.TransactionRunning() {
		return false
	}
	if t.sent {
		// A command that is still on its way could open the transaction after an abort.
		if ctx.Err() != nil || interrupted(cause) {
			return false
		}
		// A conflict has aborted already, and an abort would cost a flush of the journal. Other shards may not have heard.
		if (t.wrote || t.store.Sharded() || !HasCode(cause, codeWriteConflict)) && t.sendAbort(ctx) != nil {
			return false
		}
	}
	return t.forget(ctx) == nil
}

// Commit implements [store.Transaction]. It asks until the server says what
// happened. Only one answer means "not committed": any other error may follow
// an earlier try that went through.
//
// If the transaction wrote nothing, the server logs an empty write for it and
// waits for a majority to have that, so a deposed primary cannot commit it.
func (t *transaction) Commit(ctx context.Context) (err error) {
	if len(t.locks) > 0 || t.unlocked {
		t.Abort(ctx, nil)
		return errors.New("a commit would leave a lock in a document")
	}
	t.openGate()
	defer func() { t.release(err == nil) }()
	var backoff store.Backoff
	for {
		err := Bounded(ctx, 0, t.session.CommitTransaction)
		switch {
		case err == nil, HasCode(err, codeNoSuchTransaction) && hasLabel(err, labelTransient):
			return classify(err)
		case !errors.Is(err, mongo.ErrClientDisconnected) && backoff.Wait(ctx, store.OutageLimit-commandLimit):
			t.store.retried("commit")
		case ctx.Err() != nil:
			return fmt.Errorf("%w: %w", store.ErrOutcomeUnknown, ctx.Err())
		default:
			t.store.log.Error().Err(err).Msg("the result of a commit could not be learned")
			return store.Because(store.ErrOutcomeUnknown, err)
		}
	}
}

// Lend implements [store.Transaction].
func (t *transaction) Lend(ctx context.Context) context.Context {
	t.sent, t.wrote = true, true
	return mongo.NewSessionContext(ctx, t.session)
}

// Refuse returns a context in which every command of the driver fails. It stands
// in for Lend when no transaction could be opened, so that nothing is written outside one.
func (s *Store) Refuse(ctx context.Context) context.Context {
	session, err := s.db.Client().StartSession()
	if err == nil { // otherwise the client is disconnected, and fails every command by itself
		session.EndSession(Outside(ctx))
	}
	return mongo.NewSessionContext(ctx, session)
}

// Classify implements [store.Transaction].
func (t *transaction) Classify(err error) error { return classifyCallback(err) }

// SamePrimary implements [store.Transaction]. A mongos does not tell of elections.
func (t *transaction) SamePrimary(ctx context.Context) (bool, error) {
	if t.store.Sharded() {
		return true, nil
	}
	err := Persist(Outside(ctx), t.store.greet)
	return t.store.election() == t.election, err
}
