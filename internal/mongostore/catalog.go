package mongostore

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/store"
)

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
func (s *Store) Create(ctx context.Context, namespace store.Namespace) (options bson.Raw, err error) {
	db, name := s.locate(namespace)
	err = Persist(Outside(ctx), func(ctx context.Context) error {
		if options, err = CollectionOptions(ctx, db, name); err != nil || options != nil {
			return err
		}
		if err := db.CreateCollection(ctx, name); !HasCode(err, codeNamespaceExists) {
			return err
		}
		return nil
	})
	return options, err
}

// Ensure is [Store.CreateKeyed] for a collection of Oncebox's own that few programs need. It acts only once.
func (s *Store) Ensure(ctx context.Context, namespace store.Namespace) error {
	if _, done := s.created.Load(namespace); done {
		return nil
	}
	if err := s.CreateKeyed(ctx, namespace); err != nil {
		return err
	}
	s.created.Store(namespace, true)
	return nil
}
