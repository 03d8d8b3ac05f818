package steprecord

import (
	"context"
	"errors"
	"iter"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// batch bounds the records that one pass of upkeep takes for each purpose.
const batch = 1000

// Due yields the runs of these operations that the service should try to finish:
// those whose time has come, and those whose runner has been gone for a while.
func (c Collection) Due(ctx context.Context, operations []string, now time.Time, gone time.Duration) iter.Seq2[*Run, error] {
	return c.find(ctx, bson.M{"operation": bson.M{"$in": operations}, "$or": bson.A{
		bson.M{"due": bson.M{"$lte": now}},
		bson.M{"state": Running, "until": bson.M{"$lte": now.Add(-gone)}},
	}}, "until", batch)
}

// IsDue is the test that [Collection.Due] makes.
func (r *Run) IsDue(now time.Time, gone time.Duration) bool {
	return !r.Due.IsZero() && !r.Due.After(now) || r.State == Running && !r.Until.After(now.Add(-gone))
}

// Alert marks the runs that have been unfinished for [AlertAfter], and calls
// raise for each. Of all who try at once, only one marks a run.
func (c Collection) Alert(ctx context.Context, now time.Time, raise func(*Run)) error {
	unmarked := bson.M{"$exists": false}
	overdue := bson.M{"state": unfinished(), "started": bson.M{"$lte": now.Add(-AlertAfter)}, "alerted": unmarked}
	return each(c.find(ctx, overdue, "started", batch), func(r *Run) error {
		result, err := c.records.UpdateOne(ctx, bson.M{"_id": r.ID, "alerted": unmarked}, bson.M{"$set": bson.M{"alerted": now}})
		if err == nil && result.ModifiedCount == 1 {
			raise(r)
		}
		return err
	})
}

// Expire deletes the records that are over, and cuts those older than [KeepFor] down to their step lists.
func (c Collection) Expire(ctx context.Context, now time.Time) error {
	if _, err := c.records.DeleteMany(ctx, bson.M{"expires": bson.M{"$lte": now}}); err != nil {
		return err
	}
	old := bson.M{"started": bson.M{"$lte": now.Add(-KeepFor)}, "erased": bson.M{"$exists": false}}
	return each(c.find(ctx, old, "started", batch), func(r *Run) error {
		_, err := c.change(ctx, r, func(r *Run, now time.Time) error {
			if r.erase(now); r.State.Unfinished() && !r.State.NeedsOperator() {
				r.State, r.Reason = Parked, "it was not finished within 30 days"
			}
			return nil
		})
		if errors.Is(err, ErrLive) || errors.Is(err, ErrMovedOn) || errors.Is(err, ErrNoRun) {
			return nil
		}
		return err
	})
}

// each goes on past errors, so that one damaged record holds up no other, and returns the last.
func each(runs iter.Seq2[*Run, error], visit func(*Run) error) (last error) {
	for run, err := range runs {
		if err == nil {
			err = visit(run)
		}
		if err != nil {
			last = err
		}
	}
	return last
}
