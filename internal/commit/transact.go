package commit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// maxVanished is how many runs in a row may find their transaction gone. Once
// can be a failover; a callback that swallows a write error does it every time.
const maxVanished = 2

// InTransaction reports whether ctx carries a running transaction.
func InTransaction(ctx context.Context) bool {
	session := mongo.SessionFromContext(ctx)
	return session != nil && session.TransactionRunning()
}

// Transact gives a callback a transaction of its own, and adds to it the writes
// that the callback returns. The callback is rerun after passing errors.
func (e *Engine) Transact(ctx context.Context, callback func(context.Context) ([]Write, error)) error {
	var patience Patience
	for vanished := 0; ; {
		var job Job
		ours := true // whether an error came from this package's commands
		err := e.transaction(ctx, func(inside context.Context, open *attempt) (err error) {
			open.holds = true
			if job.Writes, err = lend(ctx, inside, callback); err != nil {
				ours = false
				return err
			}
			if !open.TransactionRunning() {
				return fmt.Errorf("%w: it was aborted or committed there, so the call was not recorded; return an error to roll back", ErrAborted)
			}
			if err := job.measure(); err != nil {
				return err
			}
			return e.execute(inside, open, e.plan(ctx, []*Job{&job}, false))
		})
		if vanished++; !HasCode(err, codeNoSuchTransaction) {
			vanished = 0
		}
		limit, exhausted := OutageLimit, ErrUnavailable
		switch {
		case err == nil:
			announce(job.Writes)
			return nil
		case errors.Is(err, ErrOutcomeUnknown) || ctx.Err() != nil:
			return err
		case vanished == maxVanished:
			return fmt.Errorf("%w: nothing was written; any failed write aborts it, so the callback must return that write's error", ErrAborted)
		case HasCode(err, codeWriteConflict):
			limit, exhausted = ContentionLimit, ErrConflict
			e.sessions.blockedFor(patience.Waited())
		case HasCode(err, codeNoSuchTransaction, codeInterrupted, codeQueryPlanKilled, codeCursorKilled): // taken for dead, and ended
		case hasLabel(err, labelTransient) || ours && Passing(err):
		default:
			return verdict(err)
		}
		e.Telemetry.Retry("transaction")
		if !patience.Wait(ctx, limit) {
			if ctx.Err() != nil {
				exhausted = ctx.Err()
			}
			return because(exhausted, err)
		}
	}
}

// verdict is the error for a job that failed alone.
func verdict(err error) error {
	if refused, ok := errors.AsType[*statementError](err); ok {
		return refused.verdict()
	}
	if errors.Is(err, errMismatch) {
		return ErrGuard
	}
	return err
}

// lend runs the callback with a context that loses the session afterwards.
// Sessions are reused, so a context kept too long would otherwise write into
// another call's transaction.
func lend(outside, inside context.Context, callback func(context.Context) ([]Write, error)) ([]Write, error) {
	loan := &loanContext{Context: inside, outside: Outside(outside)}
	ctx, cancel := context.WithCancel(loan)
	defer cancel()
	defer loan.over.Store(true)
	return callback(ctx)
}

type loanContext struct {
	context.Context
	outside context.Context
	over    atomic.Bool
}

func (c *loanContext) Value(key any) any {
	if c.over.Load() {
		return c.outside.Value(key)
	}
	return c.Context.Value(key)
}
