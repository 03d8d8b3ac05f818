package commit

import (
	"context"
	"errors"
	"time"
)

const (
	// shortestStay is how long a rival transaction may always take before it counts as stuck.
	shortestStay = 10 * time.Millisecond
	// A group of more than crowd jobs may never find a moment when busy rivals hold none of its entries.
	crowd = 32
)

// trouble is a group that has left its lane.
type trouble struct {
	jobs []*Job
	// err is why its last attempt failed, or nil if it has had none.
	err error
	// blocked is since when it has met conflicts that no version explains.
	blocked   time.Time
	conflicts int
	doubts    doubts
	patience  Patience
}

// aside sees a group through to the end of each of its jobs, while the lanes go on.
func (e *Engine) aside(t *trouble) {
	e.Go(func(ctx context.Context) {
		for _, earlier := range e.outsiders(t.jobs) {
			<-earlier.done
		}
		for t.err == nil || e.mend(ctx, t) {
			e.queue.side <- struct{}{}
			t.err = e.send(ctx, t.jobs, t.doubts)
			<-e.queue.side
			if t.err == nil {
				return
			}
		}
	})
}

// mend acts on a group's error, and reports whether what is left of it should be sent again.
func (e *Engine) mend(ctx context.Context, t *trouble) bool {
	e.Telemetry.Retry("group")
	e.Log.Debug().Int("calls", len(t.jobs)).Err(verdict(t.err)).Msg("a group did not commit")
	var culprit *Job
	refused, named := errors.AsType[*statementError](t.err)
	if named {
		culprit = refused.statement.job
	}
	if left := pending(t.jobs); len(left) < len(t.jobs) {
		t.jobs, t.blocked = left, time.Time{}
	}
	switch own := verdict(t.err); {
	case HasCode(t.err, codeWriteConflict):
		return e.mendConflict(ctx, t)
	case Passing(t.err):
		if t.patience.Wait(ctx, OutageLimit) {
			return true
		}
		e.Log.Error().Err(t.err).Msg("MongoDB stayed unavailable")
		e.finish(because(ErrUnavailable, t.err), t.jobs...)
	case errors.Is(own, ErrStale) || errors.Is(own, ErrGuard):
		if culprit != nil {
			e.finish(own, culprit)
			if errors.Is(own, ErrGuard) {
				t.doubts.insertsInto = refused.statement.Collection
			}
		} else if t.doubts.versions {
			e.blame(t, nil, own)
			return false
		}
		t.doubts.versions = true
		return true
	default:
		// A unique value may be held by an earlier job that has yet to fail, so only a job alone is blamed.
		e.blame(t, culprit, own)
	}
	return false
}

func (e *Engine) blame(t *trouble, culprit *Job, err error) {
	if len(t.jobs) == 1 {
		e.finish(err, t.jobs...)
	} else {
		e.divide(t, culprit)
	}
}

// mendConflict deals with another open transaction. The server does not say
// which document it holds. Mostly it ends at once, and the versions show what it
// changed. If it outstays a few commits, the group is halved until the held entry
// is alone; halving a small group sooner would multiply the transactions of a busy server.
func (e *Engine) mendConflict(ctx context.Context, t *trouble) bool {
	e.sessions.blockedFor(t.patience.Waited())
	if t.blocked.IsZero() {
		t.blocked = time.Now()
	}
	t.doubts.versions = true
	t.conflicts++
	crowded := len(t.jobs) > crowd && t.conflicts > 1
	if crowded || time.Since(t.blocked) > max(shortestStay, 4*time.Duration(e.queue.lastCommit.Load())) {
		entry, single := soleEntry(t.jobs)
		if !single {
			e.divide(t, nil)
			return false
		}
		if entry != "" {
			e.noteLoss(entry)
		}
	}
	if !t.patience.Wait(ctx, ContentionLimit) {
		e.finish(because(ErrConflict, t.err), t.jobs...)
		return false
	}
	return true
}
