package lookup

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
)

// wrapped is the member that a record arrives in when its _id would not tell it from an entity.
const wrapped = "record"

func (r *Reader) command(b *batch, concern string) []byte {
	slices.Sort(b.entryIDs)
	b.entryIDs = slices.Compact(b.entryIDs)
	keys := len(b.entryIDs) + len(b.recordIDs)
	entities, inbox := r.collection, r.collection+record.Suffix

	c := document.New(256 + 48*keys)
	// One more than can match, so that the first reply is known to be the last.
	batchSize := int64(keys + 1)
	switch {
	case len(b.recordIDs) == 0:
		match(c.String("find", entities), "filter", b.entryIDs).Int("batchSize", batchSize)
	case len(b.entryIDs) == 0:
		match(c.String("find", inbox), "filter", b.recordIDs).Int("batchSize", batchSize)
	default:
		c.String("aggregate", entities).OpenArray("pipeline")
		match(c.Open("0"), "$match", b.entryIDs).Close()
		c.Open("1").Open("$unionWith").String("coll", inbox).OpenArray("pipeline")
		match(c.Open("0"), "$match", b.recordIDs).Close()
		if b.ambiguous() {
			c.Open("1").Open("$replaceWith").String(wrapped, "$$ROOT").Close().Close()
		}
		c.Close().Close().Close().Close()
		c.Open("cursor").Int("batchSize", batchSize).Close()
	}
	return c.Open("readConcern").String("level", concern).Close().Done()
}

func (b *batch) asksEntry(id string) bool {
	_, asked := slices.BinarySearch(b.entryIDs, id)
	return asked
}

func (b *batch) ambiguous() bool { return slices.ContainsFunc(b.recordIDs, b.asksEntry) }

func match(c *document.Builder, name string, ids []string) *document.Builder {
	if len(ids) == 1 {
		return c.Open(name).String("_id", ids[0]).Close() // the server has a shortcut for this form
	}
	return c.Open(name).Open("_id").Strings("$in", ids).Close().Close()
}

// fetch runs the command under ctx. Each further reply has its own time under
// life, so that large entries cannot time out the calls that share their read.
func (r *Reader) fetch(life, ctx context.Context, command []byte, b *batch) error {
	cursor, err := r.engine.Database().RunCommandCursor(ctx, command)
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	b.entries, b.records = make(map[string]bson.Raw, len(b.entryIDs)), map[string]bson.Raw{}
	for next(life, cursor) {
		doc, into := cursor.Current, b.entries
		id, bare := document.Get(doc, "_id").StringValueOK()
		if !bare {
			doc = document.Get(doc, wrapped).Value
			id, _ = document.Get(doc, "_id").StringValueOK()
		}
		if !bare || !b.asksEntry(id) {
			into = b.records
		}
		// A copy, so that one slow call does not keep the whole reply in memory.
		into[id] = slices.Clone(doc)
	}
	return cursor.Err()
}

func next(ctx context.Context, cursor *mongo.Cursor) (more bool) {
	if cursor.RemainingBatchLength() > 0 || cursor.ID() == 0 {
		return cursor.Next(ctx)
	}
	_ = commit.Bounded(ctx, commit.MaxDocument, func(ctx context.Context) error {
		more = cursor.Next(ctx)
		return nil // the cursor keeps its error
	})
	return more
}
