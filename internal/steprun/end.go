package steprun

import (
	"context"
	"errors"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

// Ending is how an arrival ended.
type Ending struct {
	// Committed means that the commit deleted the record.
	Committed bool
	// Replayed means that the inbox had the call.
	Replayed bool
	Refused  bool
	Err      error
}

// End gives up the record. Unless the call committed, it writes all that is
// known and why the run stopped. It returns [ErrAgain] if the arrival must start over.
func (r *Run) End(ctx context.Context, e Ending) error {
	r.store.running.Add(-1)
	r.mu.Lock()
	if r.ended = true; r.renewal != nil {
		r.renewal.Stop()
	}
	settled := e.Committed || r.lost || !r.stored
	if e.Committed {
		r.checkPath()
	}
	r.mu.Unlock()
	if settled {
		return e.Err
	}
	err := r.await(ctx, func() error {
		r.writing.Lock()
		defer r.writing.Unlock()
		return r.store.service.Engine.Commit(context.Background(), r.release(e))
	})
	switch {
	case errors.Is(err, store.ErrMismatch):
		// What this runner saw is not the call's outcome: another has taken over.
		if !e.Replayed && ctx.Err() == nil {
			return ErrAgain
		}
	case err != nil:
		r.store.service.Log.Warn().Str("operation", r.call.FullName).Str("id", r.call.ID).Err(err).
			Msg("the end of a run is not yet recorded; the run is taken up again when its lease ends")
	}
	return e.Err
}

// checkPath tells, once for each operation, that the check before a deploy would be misled. It runs under mu.
func (r *Run) checkPath() {
	if len(r.call.Shape.Paths) == 0 {
		return
	}
	if how := r.call.Shape.Departure(r.record.Steps); how != "" {
		if _, told := r.store.strayed.LoadOrStore(r.call.Operation, true); !told {
			r.store.service.Log.Warn().Str("operation", r.call.FullName).Str("how", how).Msg("a run took none of the declared paths")
		}
	}
}

func (r *Run) release(e Ending) store.Write {
	r.mu.Lock()
	defer r.mu.Unlock()
	s, rec, now := r.store, r.record, r.store.service.Now()
	held := rec.Held()
	if r.halt == crashed {
		return store.Update(s.name, held, (&steprecord.Run{Lease: steprecord.Lease{Until: now}}).Progress(allSaved, false))
	}
	if len(rec.Steps) == 0 && rec.KeyGeneration == 0 {
		return store.Delete(s.name, held)
	}
	rec.State, rec.Reason = r.verdict(e)
	switch {
	case !rec.State.NeedsOperator():
		rec.Due = now.Add(s.pause(rec, now))
	case !rec.TookEffect():
		rec.State, rec.Expires = steprecord.Declined, now.Add(r.call.Window)
	default:
		s.service.Log.Warn().Str("operation", r.call.FullName).Str("id", rec.ID).Str("state", string(rec.State)).
			Msg("a run needs an operator")
	}
	return store.Update(s.name, held, rec.Pass(0, now))
}

// verdict never quotes e.Err, which may quote the input.
func (r *Run) verdict(e Ending) (steprecord.State, string) {
	switch {
	case e.Replayed:
		return steprecord.Failed, "the call was committed without these steps"
	case r.halt != nil:
		return r.halt.state, r.halt.reason
	case e.Err == nil:
		return steprecord.Failed, "the handler discarded its run"
	case e.Refused:
		return steprecord.Refused, "the call was refused"
	case errors.Is(e.Err, call.ErrPanic):
		return steprecord.Failed, "the handler panicked"
	case passing(e.Err):
		return steprecord.Waiting, "it was interrupted, or lost a race"
	}
	return steprecord.Failed, "the handler or its commit failed"
}
