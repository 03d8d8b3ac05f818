package event

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// Errors of an operator's actions.
var (
	ErrNotFound  = errors.New("no such event")
	ErrNotParked = errors.New("only a parked event can be retried or abandoned, since a relay may be sending any other")
)

// Backlog is what has yet to be published.
type Backlog struct {
	// Pending counts every unpublished event, the parked ones too.
	Pending int64 `bson:"pending"`
	Parked  int64 `bson:"parked"`
	// Oldest is when the oldest was emitted, or zero if there is none.
	Oldest time.Time `bson:"oldest"`
}

func isParked() bson.E { return bson.E{Key: "parked", Value: field("$gt", time.UnixMilli(0))} }

// Backlog measures the backlog from the index alone.
func (s Store) Backlog(ctx context.Context) (Backlog, error) {
	// One damaged row must not hide the figures of the rest.
	dateOrNull := field("$convert", bson.D{{Key: "input", Value: "$at"}, {Key: "to", Value: "date"}, {Key: "onError", Value: nil}})
	cursor, err := s.rows.Aggregate(ctx, mongo.Pipeline{
		field("$match", bson.D{isPending()}),
		field("$group", bson.D{
			{Key: "_id", Value: nil},
			{Key: "pending", Value: field("$sum", 1)},
			{Key: "parked", Value: field("$sum", field("$cond", bson.A{"$parked", 1, 0}))},
			{Key: "oldest", Value: field("$min", dateOrNull)},
		}),
	})
	var totals []Backlog
	if err == nil {
		err = cursor.All(ctx, &totals)
	}
	if len(totals) == 0 {
		return Backlog{}, err
	}
	return totals[0], err
}

// Query selects unpublished events.
type Query struct {
	OnlyParked bool
	// Entry, if set, selects the stream of one entry, or of one key outside a manifest.
	Entry string
	// Limit is [PageSize] if it is zero.
	Limit int
}

// List returns unpublished events without their payloads, stream by stream, each in its order.
func (s Store) List(ctx context.Context, query Query) ([]Row, error) {
	filter := bson.D{isPending()}
	if query.Entry != "" {
		filter = field("stream", field("$in", bson.A{EntryStream(query.Entry), KeyStream(query.Entry)}))
	}
	if query.OnlyParked {
		filter = append(filter, isParked())
	}
	if query.Limit <= 0 {
		query.Limit = PageSize
	}
	return s.find(ctx, filter, options.Find().SetSort(streamOrder()).SetLimit(int64(query.Limit)).SetProjection(field("payload", 0)))
}

func (s Store) find(ctx context.Context, filter bson.D, how *options.FindOptionsBuilder) ([]Row, error) {
	cursor, err := s.rows.Find(ctx, filter, how)
	if err != nil {
		return nil, err
	}
	defer cursor.Close(ctx)
	var rows []Row
	for cursor.Next(ctx) {
		rows = append(rows, Parse(cursor.Current))
	}
	return rows, cursor.Err()
}

// Parked returns the parked rows that have an alias. Each repeat of an effect leaves one.
func (s Store) Parked(ctx context.Context, alias string) ([]Row, error) {
	return s.find(ctx, bson.D{{Key: "alias", Value: alias}, isParked()}, options.Find().SetLimit(PageSize))
}

// Aliased returns one row that has an alias, if there is any: an unpublished
// one for preference. Aliases have no index, so it may read the whole outbox.
func (s Store) Aliased(ctx context.Context, alias string) ([]Row, error) {
	rows, err := s.find(ctx, bson.D{{Key: "alias", Value: alias}, isPending()}, options.Find().SetLimit(1))
	if err != nil || rows != nil {
		return rows, err
	}
	return s.find(ctx, field("alias", alias), options.Find().SetLimit(1))
}

// Get returns one event, in any state.
func (s Store) Get(ctx context.Context, id string) (Row, error) {
	doc, err := s.rows.FindOne(ctx, bson.D{{Key: "_id", Value: id}, {Key: "label", Value: field("$exists", true)}}).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		err = fmt.Errorf("%w in %s", ErrNotFound, s.Name())
	}
	if err != nil {
		return Row{}, err
	}
	return Parse(doc), nil
}

// Retry gives a parked event a new run of attempts. A relay finds it in its next sweep.
func (s Store) Retry(ctx context.Context, id string) error {
	return s.unpark(ctx, id, field("$unset", bson.D{{Key: "parked", Value: 1}, {Key: "due", Value: 1}, {Key: "attempts", Value: 1}}))
}

// Abandon gives a parked event up, which frees the rest of its stream. The row stays, and never expires.
func (s Store) Abandon(ctx context.Context, id string) error {
	return s.unpark(ctx, id, bson.D{
		{Key: "$unset", Value: bson.D{{Key: "stream", Value: 1}, {Key: "parked", Value: 1}, {Key: "due", Value: 1}}},
		{Key: "$currentDate", Value: field("abandoned", true)},
	})
}

// unpark cannot race a relay: one parks an event only when it has done with it, and takes up no parked one.
func (s Store) unpark(ctx context.Context, id string, update bson.D) error {
	result, err := s.rows.UpdateOne(ctx, bson.D{{Key: "_id", Value: id}, isPending(), isParked()}, update)
	if err != nil || result.MatchedCount > 0 {
		return err
	}
	row, err := s.Get(ctx, id)
	if err != nil {
		return err
	}
	return fmt.Errorf("the event is %s: %w", row.State(), ErrNotParked)
}
