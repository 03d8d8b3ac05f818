package steprecord

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/mongostore"
)

// ErrNoRun means that no record has that identity: the call has committed, or made no step.
var ErrNoRun = errors.New("no such run")

// Collection is the step records of one component.
type Collection struct{ records *mongo.Collection }

// Open returns the step records that belong to a collection of entities. It creates nothing.
func Open(db *mongo.Database, entities string) Collection {
	return Collection{mongostore.Durable(db.Client(), db.Name()).Collection(entities + Suffix)}
}

// Now is the server's time, which is what to pass to [Run.Live].
func (c Collection) Now(ctx context.Context) (time.Time, error) {
	var hello struct {
		LocalTime time.Time `bson:"localTime"`
	}
	err := c.records.Database().RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&hello)
	return hello.LocalTime, err
}

// Get returns a whole record. [Keys.Vault] opens its sealed parts.
func (c Collection) Get(ctx context.Context, id string) (*Run, error) {
	doc, err := c.records.FindOne(ctx, bson.M{"_id": id}).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, fmt.Errorf("%w: %q in %s", ErrNoRun, id, c.records.Name())
	}
	if err != nil {
		return nil, err
	}
	return Parse(doc)
}

// Filter selects runs. The zero value selects all that are unfinished.
type Filter struct {
	States    []State
	Operation string
	Limit     int
}

// List yields runs, oldest first, without their sealed parts. After
// [ErrUnreadable] for one record it goes on; any other error is the last.
func (c Collection) List(ctx context.Context, f Filter) iter.Seq2[*Run, error] {
	filter := bson.M{"state": unfinished()}
	if len(f.States) > 0 {
		filter["state"] = bson.M{"$in": f.States}
	}
	if f.Operation != "" {
		filter["operation"] = f.Operation
	}
	return c.find(ctx, filter, "started", f.Limit)
}

func unfinished() bson.M { return bson.M{"$nin": []State{Declined, Abandoned}} }

func (c Collection) find(ctx context.Context, filter bson.M, order string, limit int) iter.Seq2[*Run, error] {
	return func(yield func(*Run, error) bool) {
		cursor, err := c.records.Find(ctx, filter, options.Find().SetLimit(int64(limit)).
			SetSort(bson.D{{Key: order, Value: 1}, {Key: "_id", Value: 1}}).
			SetProjection(bson.M{"input": 0, "steps.request": 0, "steps.answer": 0}))
		if err != nil {
			yield(nil, err)
			return
		}
		defer cursor.Close(ctx)
		for cursor.Next(ctx) {
			run, err := Parse(cursor.Current)
			if err != nil {
				err = fmt.Errorf("run %s: %w", cursor.Current.Lookup("_id"), err)
			}
			if !yield(run, err) {
				return
			}
		}
		if err := cursor.Err(); err != nil {
			yield(nil, err)
		}
	}
}

// Count sums up the runs in one state.
type Count struct {
	State State `bson:"_id"`
	Runs  int64 `bson:"runs"`
	// Alerted counts those that have raised their alert.
	Alerted int64     `bson:"alerted"`
	Oldest  time.Time `bson:"oldest"`
}

// Counts has an element for each state that some run is in, by name.
func (c Collection) Counts(ctx context.Context) (counts []Count, err error) {
	// Fields of another type are passed over, or one damaged record would cost all their figures and their sweep.
	typed := func(field, kind string) bson.M {
		return bson.M{"$cond": bson.A{bson.M{"$eq": bson.A{bson.M{"$type": field}, kind}}, field, nil}}
	}
	cursor, err := c.records.Aggregate(ctx, bson.A{
		bson.M{"$group": bson.M{
			"_id":     typed("$state", "string"),
			"runs":    bson.M{"$sum": 1},
			"alerted": bson.M{"$sum": bson.M{"$cond": bson.A{"$alerted", 1, 0}}},
			"oldest":  bson.M{"$min": typed("$started", "date")},
		}},
		bson.M{"$sort": bson.M{"_id": 1}},
	})
	if err == nil {
		err = cursor.All(ctx, &counts)
	}
	return counts, err
}
