package commit

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/document"
)

// weedFrom is the number of updates from which one read of their versions costs
// the server less than a filter on the version in each.
const weedFrom = 64

// doubts say what to read, inside a group's transaction, before writing.
type doubts struct {
	versions bool
	// insertsInto is a collection in which an insert has met its _id.
	insertsInto string
}

func manyUpdates(group []*Job) bool {
	updates := 0
	for _, job := range group {
		for _, change := range job.Changes {
			if change.Before.Doc != nil && !change.Before.Job.Pending() {
				updates++
			}
		}
	}
	return updates >= weedFrom
}

// weed fails the jobs that could not be written in the transaction of ctx, and returns
// the rest. What it reads holds until the commit, since a later write is a conflict.
func (e *Engine) weed(ctx context.Context, group []*Job, about doubts) (_ []*Job, err error) {
	if about == (doubts{}) {
		return group, nil
	}
	if about.versions {
		err = e.weedStale(ctx, group)
	}
	if err == nil && about.insertsInto != "" {
		err = e.weedPreceded(ctx, pending(group), about.insertsInto)
	}
	if group = pending(group); err == nil && len(group) == 0 {
		err = errNoJobs
	}
	return group, err
}

// weedStale fails the jobs whose entries have moved on.
func (e *Engine) weedStale(ctx context.Context, group []*Job) error {
	var jobs []*Job
	var roots []*State
	var ids []string
	for _, job := range group {
		for _, change := range job.Changes {
			if !change.Before.Job.Pending() {
				jobs, roots, ids = append(jobs, job), append(roots, change.Before), append(ids, change.Before.ID)
			}
		}
	}
	stored, err := e.versions(ctx, e.Name, ids)
	if err != nil {
		return err
	}
	for i, root := range roots {
		if now := ReadState(root.ID, stored[root.ID]); !root.Same(now) {
			e.noteLoss(root.ID)
			e.finish(&Superseded{now}, jobs[i])
		}
	}
	return nil
}

// weedPreceded fails the jobs that insert what is already there. The server names only the first.
func (e *Engine) weedPreceded(ctx context.Context, group []*Job, collection string) error {
	var jobs []*Job
	var ids []string
	for _, job := range group {
		for _, write := range job.Writes {
			if id, ok := document.Get(write.doc, "_id").StringValueOK(); ok && write.verb == insert && write.Collection == collection {
				jobs, ids = append(jobs, job), append(ids, id)
			}
		}
	}
	stored, err := e.versions(ctx, collection, ids)
	for i, id := range ids {
		if err == nil && stored[id] != nil {
			e.finish(ErrGuard, jobs[i])
		}
	}
	return err
}

// versions returns the _id and the version of each document that exists.
func (e *Engine) versions(ctx context.Context, collection string, ids []string) (map[string]bson.Raw, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	stored := make(map[string]bson.Raw, len(ids))
	filter := document.New(48*len(ids)).Open("_id").Strings("$in", ids).Close().Done()
	return stored, Bounded(ctx, len(filter), func(ctx context.Context) error {
		cursor, err := e.db.Collection(collection).Find(ctx, filter,
			options.Find().SetProjection(bson.D{{Key: VersionField, Value: 1}}).SetBatchSize(int32(len(ids)+1)))
		if err != nil {
			return err
		}
		defer cursor.Close(ctx)
		for cursor.Next(ctx) {
			stored[document.Get(cursor.Current, "_id").StringValue()] = slices.Clone(cursor.Current)
		}
		return cursor.Err()
	})
}
