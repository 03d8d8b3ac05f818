package event

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
)

const (
	// PageSize bounds the rows of one read. The server also ends a page at 16 MiB.
	PageSize = 1000
	// MaxError bounds the text that is kept of a failure.
	MaxError = 1000
)

// Page is pending rows, in order. Each stream in it starts with its earliest pending row.
//
// That holds although a read is no snapshot: an entry's versions commit in
// order, so a scan that has seen one of its rows also sees those before it.
type Page struct {
	Rows []Row
	// Cut means that there may be more, in the last stream and after it.
	Cut bool
}

// Snapshot returns a store that reads at one point in time, as the shards of a cluster must for a [Page] to hold.
func (s Store) Snapshot() Store {
	return Store{s.rows.Clone(options.Collection().SetReadConcern(readconcern.Snapshot()))}
}

// PageAfter reads the streams that sort after one.
func (s Store) PageAfter(ctx context.Context, stream string) (Page, error) {
	return s.page(ctx, field("$gt", stream))
}

// PageOf reads the named streams.
func (s Store) PageOf(ctx context.Context, streams []string) (Page, error) {
	return s.page(ctx, field("$in", streams))
}

func (s Store) page(ctx context.Context, streams bson.D) (Page, error) {
	cursor, err := s.rows.Find(ctx, field("stream", streams),
		options.Find().SetHint(StreamsIndex).SetSort(streamOrder()).SetLimit(PageSize).SetBatchSize(PageSize+1))
	if err != nil {
		return Page{}, err
	}
	defer cursor.Close(ctx)
	page := Page{Rows: make([]Row, cursor.RemainingBatchLength())}
	page.Cut = len(page.Rows) == PageSize || cursor.ID() != 0
	for i := range page.Rows {
		if !cursor.Next(ctx) {
			return Page{}, cursor.Err()
		}
		page.Rows[i] = Parse(cursor.Current)
	}
	return page, nil
}

// MarkPublished takes events out of their streams, and lets them expire.
func (s Store) MarkPublished(ctx context.Context, ids []string, expires time.Time) error {
	_, err := s.rows.UpdateMany(ctx, bson.D{{Key: "_id", Value: field("$in", ids)}, isPending()}, bson.D{
		{Key: "$set", Value: field("expires", expires)},
		{Key: "$unset", Value: bson.D{{Key: "stream", Value: 1}, {Key: "due", Value: 1}, {Key: "parked", Value: 1}}},
	}, options.UpdateMany().SetHint("_id_"))
	return err
}

// MarkFailed stores the Served of some rows, and then the Attempts, Error, and
// Due or Parked of those that have failed once more. It skips a failure whose
// row has moved on since it was read.
func (s Store) MarkFailed(ctx context.Context, served, failed []Row) error {
	var updates []mongo.WriteModel
	for _, row := range served {
		updates = append(updates, mongo.NewUpdateOneModel().
			SetFilter(bson.D{{Key: "_id", Value: row.ID}, isPending()}).SetUpdate(field("$set", field("served", row.Served))))
	}
	for _, row := range failed {
		before := bson.A{row.Attempts - 1}
		if row.Attempts == 1 {
			before = append(before, nil) // which matches a row that has no count yet
		}
		wait := bson.E{Key: "due", Value: row.Due}
		if !row.Parked.IsZero() {
			wait = bson.E{Key: "parked", Value: row.Parked}
		}
		text := strings.ToValidUTF8(row.Error[:min(len(row.Error), MaxError)], "")
		updates = append(updates, mongo.NewUpdateOneModel().
			SetFilter(bson.D{{Key: "_id", Value: row.ID}, isPending(), {Key: "attempts", Value: field("$in", before)}}).
			SetUpdate(field("$set", bson.D{{Key: "attempts", Value: row.Attempts}, {Key: "error", Value: text}, wait})))
	}
	_, err := s.rows.BulkWrite(ctx, updates)
	return err
}

// Watch reports the stream of each row that any process commits from now on,
// until ctx ends or the change stream breaks.
func (s Store) Watch(ctx context.Context, committed func(stream string)) error {
	changes, err := s.rows.Watch(ctx, mongo.Pipeline{
		field("$match", field("operationType", "insert")),
		field("$project", field("stream", "$fullDocument.stream")),
	})
	if err != nil {
		return fmt.Errorf("watch %s: %w", s.Name(), err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		changes.Close(ctx)
	}()
	for changes.Next(ctx) {
		if stream, ours := changes.Current.Lookup("stream").StringValueOK(); ours {
			committed(stream)
		}
	}
	return changes.Err()
}
