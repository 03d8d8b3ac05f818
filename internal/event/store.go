package event

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/mongostore"
)

// The outbox's indexes. Each is partial, and a new row is only in the first.
const (
	StreamsIndex = "outbox_streams"
	ParkedIndex  = "outbox_parked"
	ExpiryIndex  = "outbox_expires"
)

// Store is one outbox. It reads and writes on the primary, with majority durability.
type Store struct{ rows *mongo.Collection }

// Open returns the outbox that is kept in the collection called name, suffix
// included. It creates nothing.
func Open(db *mongo.Database, name string) Store {
	return Store{mongostore.Durable(db.Client(), db.Name()).Collection(name)}
}

// Name is the collection's.
func (s Store) Name() string { return s.rows.Name() }

func field(name string, value any) bson.D { return bson.D{{Key: name, Value: value}} }

func streamOrder() bson.D {
	return bson.D{{Key: "stream", Value: 1}, {Key: "version", Value: 1}, {Key: "position", Value: 1}}
}

// isPending is a range rather than $exists, which the index alone could not answer.
func isPending() bson.E { return bson.E{Key: "stream", Value: field("$gt", "")} }

// CreateIfMissing creates the collection with its indexes in one step. It leaves
// an existing one alone: an index build would wait for open transactions, and
// new ones would wait for it.
func (s Store) CreateIfMissing(ctx context.Context) error {
	if existing, err := mongostore.CollectionOptions(ctx, s.rows.Database(), s.Name()); err != nil || existing != nil {
		return err
	}
	return s.createIndexes(ctx)
}

// Prepare adds the indexes that are missing, and refuses one that could remove an unpublished event.
func (s Store) Prepare(ctx context.Context) error {
	indexes, err := mongostore.Indexes(ctx, s.rows)
	if err != nil {
		return fmt.Errorf("list the indexes of %s: %w", s.Name(), err)
	}
	if err := CheckIndexes(s.Name(), indexes); err != nil {
		return err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(indexes, func(index mongostore.Index) bool { return index.Name == name })
	}
	if has(StreamsIndex) && has(ParkedIndex) && has(ExpiryIndex) {
		return nil
	}
	return s.createIndexes(ctx)
}

// CheckIndexes refuses a TTL index on a date that unpublished rows have.
func CheckIndexes(outbox string, indexes []mongostore.Index) error {
	for _, index := range indexes {
		for _, date := range []string{"at", "due", "parked"} {
			if index.TTL != nil && index.Key.Lookup(date).Type != 0 {
				return fmt.Errorf("the TTL index %q on %s would remove events that are not published; run db.getCollection(%[2]q).dropIndex(%[1]q)", index.Name, outbox)
			}
		}
	}
	return nil
}

func (s Store) createIndexes(ctx context.Context) error {
	having := func(name string) bson.D { return field(name, field("$exists", true)) }
	_, err := s.rows.Indexes().CreateMany(ctx, []mongo.IndexModel{{
		// With the two dates in it, the backlog is measured without reading a row.
		Keys:    append(streamOrder(), bson.E{Key: "at", Value: 1}, bson.E{Key: "parked", Value: 1}),
		Options: options.Index().SetName(StreamsIndex).SetPartialFilterExpression(having("stream")),
	}, {
		Keys:    field("parked", 1),
		Options: options.Index().SetName(ParkedIndex).SetPartialFilterExpression(having("parked")),
	}, {
		Keys:    field("expires", 1),
		Options: options.Index().SetName(ExpiryIndex).SetExpireAfterSeconds(0).SetPartialFilterExpression(having("expires")),
	}})
	if err != nil {
		return fmt.Errorf("create the indexes of %s: %w", s.Name(), err)
	}
	return nil
}
