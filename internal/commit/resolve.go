package commit

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/oncebox/oncebox/internal/document"
)

// shortestStay is how long a rival transaction may always take before it counts as stuck.
const shortestStay = 10 * time.Millisecond

// trouble is a group that has left its lane.
type trouble struct {
	jobs []*Job
	// err is why its last attempt failed, or nil if it has had none.
	err error
	// blocked is since when it has met conflicts that no version explains.
	blocked  time.Time
	patience Patience
}

// aside sees a group through to the end of each of its jobs, while the lanes go on.
func (e *Engine) aside(t *trouble) {
	e.Go(func(ctx context.Context) {
		for _, earlier := range e.outsiders(t.jobs) {
			<-earlier.done
		}
		for t.err == nil || e.mend(ctx, t) {
			e.queue.side <- struct{}{}
			t.err = e.send(ctx, t.jobs)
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
	if refused, ok := errors.AsType[*statementError](t.err); ok {
		culprit = refused.statement.job
	}
	alone := len(t.jobs) == 1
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
		weeded, err := e.weed(ctx, t)
		if weeded {
			return true
		}
		if err != nil && alone && len(t.jobs[0].Changes) > 0 {
			own = ErrStale // by far the likelier, and its submitter reads again either way
		}
		if culprit != nil {
			e.finish(own, culprit)
			return true
		}
		e.blame(t, nil, own)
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
// is alone; halving sooner would multiply the transactions of a busy server.
func (e *Engine) mendConflict(ctx context.Context, t *trouble) bool {
	e.sessions.blockedFor(t.patience.Waited())
	if t.blocked.IsZero() {
		t.blocked = time.Now()
	}
	t.jobs = pending(t.jobs)
	if time.Since(t.blocked) > max(shortestStay, 4*time.Duration(e.queue.lastCommit.Load())) {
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
	if weeded, _ := e.weed(ctx, t); weeded {
		t.blocked = time.Time{}
	}
	return true
}

// weed fails the jobs whose entries have moved on, and reports whether there were any.
func (e *Engine) weed(ctx context.Context, t *trouble) (bool, error) {
	type root struct {
		job   *Job
		state *State
	}
	var roots []root
	var ids []string
	for _, job := range pending(t.jobs) {
		for _, change := range job.Changes {
			if !change.Before.Job.Pending() {
				roots, ids = append(roots, root{job, change.Before}), append(ids, change.Before.ID)
			}
		}
	}
	stored, err := e.versions(ctx, ids)
	if err != nil {
		return false, err
	}
	roots = slices.DeleteFunc(roots, func(r root) bool { return r.state.Same(ReadState(r.state.ID, stored[r.state.ID])) })
	for _, r := range roots {
		e.noteLoss(r.state.ID)
		e.finish(&Superseded{ReadState(r.state.ID, stored[r.state.ID])}, r.job)
	}
	t.jobs = pending(t.jobs)
	return len(roots) > 0, nil
}

// versions reads what a transaction would see, which may be ahead of the majority.
func (e *Engine) versions(ctx context.Context, ids []string) (map[string]bson.Raw, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	stored := make(map[string]bson.Raw, len(ids))
	return stored, Persist(ctx, func(ctx context.Context) error {
		entities := e.db.Collection(e.Name, options.Collection().SetReadConcern(readconcern.Local()))
		cursor, err := entities.Find(ctx, document.New(0).Open("_id").Strings("$in", ids).Close().Done(),
			options.Find().SetProjection(bson.D{{Key: VersionField, Value: 1}}).SetBatchSize(int32(len(ids)+1)))
		if err != nil {
			return err
		}
		var docs []bson.Raw
		err = cursor.All(ctx, &docs)
		for _, doc := range docs {
			stored[document.Get(doc, "_id").StringValue()] = doc
		}
		return err
	})
}
