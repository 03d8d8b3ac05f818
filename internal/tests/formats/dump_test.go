package formats_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/step"
)

// dump is a database at the moment when its service was killed.
type dump struct {
	Taken       time.Time    `bson:"taken"`
	Collections []collection `bson:"collections"`
}

type collection struct {
	Name      string   `bson:"name"`
	Indexes   []bson.D `bson:"indexes"`
	Documents []bson.D `bson:"documents"`
}

// write has this build store one of everything, and returns the dump as canonical Extended JSON.
func write(t *testing.T) []byte {
	ctx, db := t.Context(), oncetest.Database(t)
	s := startService(t, db)
	ok := func(_ any, err error) {
		t.Helper()
		require.NoError(t, err)
	}
	ok(s.fill.Call(ctx, request("first", "green"), 100))
	ok(s.fill.Call(ctx, request("second", "black"), 5))
	ok(s.terminate.Call(ctx, operation.Request{Entry: "black"}, struct{}{}))

	// A pass gives its lease up as it ends.
	leases := make(chan collection, 1)
	require.ErrorIs(t, s.relay(outbox.PublisherFunc(func(_ context.Context, e outbox.Event) error {
		if e.Entry == "black" {
			return outbox.ErrRejected
		}
		leases <- read(t, db.Collection(event.LeasesCollection))
		return nil
	})), outbox.ErrRejected)
	ok(s.fillCompared(20))
	ok(s.issue())
	require.Equal(t, http.StatusCreated, s.postInvoice(`{"cents": 8}`).Code)

	s.post.Next(oncetest.Lost, oncetest.Fault)
	_, err := s.order.Call(ctx, request("in doubt", "white"), order)
	require.ErrorIs(t, err, step.ErrInDoubt)
	for _, want := range []error{step.ErrInDoubt, step.ErrParked} {
		_, err = s.order.Call(ctx, request("parked", "red"), order)
		require.ErrorIs(t, err, want)
	}

	d := dump{Taken: time.Now(), Collections: []collection{<-leases}}
	names, err := db.ListCollectionNames(ctx, bson.M{"name": bson.M{"$ne": event.LeasesCollection}})
	require.NoError(t, err)
	slices.Sort(names)
	for _, name := range names {
		d.Collections = append(d.Collections, read(t, db.Collection(name)))
	}
	text, err := bson.MarshalExtJSONIndent(d, true, false, "", " ")
	require.NoError(t, err)
	return append(text, '\n')
}

func read(t *testing.T, from *mongo.Collection) collection {
	c := collection{Name: from.Name(), Documents: []bson.D{}}
	indexes, err := admin.Of(t, from.Database()).Collection(from.Name()).Indexes().List(t.Context())
	require.NoError(t, err)
	require.NoError(t, indexes.All(t.Context(), &c.Indexes))
	documents, err := from.Find(t.Context(), bson.D{})
	require.NoError(t, err)
	require.NoError(t, documents.All(t.Context(), &c.Documents))
	return c
}

// downtime outlasts the leases and the pause before a run is resumed, and is far from any expiry.
const downtime = time.Minute

// restore loads a dump as if it had been taken [downtime] ago.
func restore(t *testing.T, text []byte) *mongo.Database {
	var d dump
	require.NoError(t, bson.UnmarshalExtJSON(text, true, &d))
	db := oncetest.Database(t)
	for _, c := range d.Collections {
		require.NoError(t, admin.Of(t, db).RunCommand(t.Context(), bson.D{{Key: "createIndexes", Value: c.Name}, {Key: "indexes", Value: c.Indexes}}).Err())
		for _, doc := range c.Documents {
			if c.Name != "tea_pots" {
				postpone(doc, time.Since(d.Taken)-downtime)
			}
			_, err := db.Collection(c.Name).InsertOne(t.Context(), doc)
			require.NoError(t, err)
		}
	}
	return db
}

// postpone moves the dates of a record and of its steps, but none in a reply.
func postpone(doc bson.D, by time.Duration) {
	for i, field := range doc {
		if date, is := field.Value.(bson.DateTime); is {
			doc[i].Value = date.Time().Add(by)
		} else if field.Key == "steps" {
			for _, step := range field.Value.(bson.A) {
				postpone(step.(bson.D), by)
			}
		}
	}
}
