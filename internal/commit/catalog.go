package commit

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const codeNamespaceExists = 48

// Index is an index as the server lists it.
type Index struct {
	Name    string   `bson:"name"`
	Key     bson.Raw `bson:"key"`
	Unique  bool     `bson:"unique"`
	Partial bson.Raw `bson:"partialFilterExpression"`
	// TTL is nil unless the index expires documents.
	TTL *float64 `bson:"expireAfterSeconds"`
}

// Indexes lists a collection's indexes.
func Indexes(ctx context.Context, collection *mongo.Collection) ([]Index, error) {
	cursor, err := collection.Indexes().List(ctx)
	if err != nil {
		return nil, err
	}
	var indexes []Index
	err = cursor.All(ctx, &indexes)
	return indexes, err
}

// CollectionOptions returns the options that a collection was created with, or nil if there is none.
func CollectionOptions(ctx context.Context, db *mongo.Database, name string) (bson.Raw, error) {
	specifications, err := db.ListCollectionSpecifications(ctx, bson.D{{Key: "name", Value: name}})
	if err != nil || len(specifications) == 0 {
		return nil, err
	}
	return specifications[0].Options, nil
}

// Create makes a collection, since a transaction cannot always do so, and
// returns its options. Many processes may call it at once.
func (e *Engine) Create(ctx context.Context, name string) (options bson.Raw, err error) {
	err = Persist(Outside(ctx), func(ctx context.Context) error {
		if options, err = CollectionOptions(ctx, e.db, name); err != nil || options != nil {
			return err
		}
		if err := e.db.CreateCollection(ctx, name); !HasCode(err, codeNamespaceExists) {
			return err
		}
		return nil
	})
	return options, err
}

// CreateKeyed is Create for a collection that is read by _id, and refuses one
// in which that would not be exact or a transaction could not write.
func (e *Engine) CreateKeyed(ctx context.Context, name string) error {
	options, err := e.Create(ctx, name)
	if err != nil {
		return fmt.Errorf("create collection %s: %w", name, err)
	}
	return CheckKeyed(name, options)
}
