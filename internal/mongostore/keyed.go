package mongostore

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// ErrNotKeyed means that an _id does not name exactly one document of a
// collection, or that a transaction cannot write to it.
var ErrNotKeyed = errors.New("the guarantees cannot hold on this collection")

// CreateKeyed is [Store.Create] for a collection that the engine reads and writes by _id.
func (s *Store) CreateKeyed(ctx context.Context, namespace store.Namespace) error {
	collection := s.Collection(namespace)
	options, err := s.Create(ctx, namespace)
	if err != nil {
		return fmt.Errorf("create collection %s: %w", collection.Name(), err)
	}
	if err := CheckKeyed(collection.Name(), options); err != nil || !s.Sharded() {
		return err
	}
	return Persist(Outside(ctx), func(ctx context.Context) error { return CheckShardKey(ctx, collection) })
}

// CheckKeyed returns [ErrNotKeyed] for the options of a collection that rule it out.
func CheckKeyed(name string, options bson.Raw) error {
	if document.Get(options, "collation").Type != 0 {
		return fmt.Errorf("%w: collection %s has a default collation, under which different ids can be equal; recreate it without one", ErrNotKeyed, name)
	}
	for _, kind := range []string{"capped", "timeseries", "viewOn", "encryptedFields"} {
		if option := document.Get(options, kind); option.Type != 0 && (option.Type != bson.TypeBoolean || option.Boolean()) {
			return fmt.Errorf("%w: collection %s was created with %q, so a transaction cannot write to it; recreate it as a plain collection", ErrNotKeyed, name, kind)
		}
	}
	return nil
}

// CheckShardKey returns [ErrNotKeyed] for a collection behind mongos that is
// sharded on anything but _id: MongoDB then keeps _id unique only within each shard.
func CheckShardKey(ctx context.Context, collection *mongo.Collection) error {
	namespace := store.NamespaceOf(collection.Database().Name(), collection.Name())
	catalog := Durable(collection.Database().Client(), "config").Collection("collections")
	entry, err := catalog.FindOne(ctx, bson.D{{Key: "_id", Value: namespace}}).Raw()
	if HasCode(err, codeUnauthorized) {
		// Whether it is sharded at all takes no more than readWrite to learn.
		stats, err := collection.Database().RunCommand(ctx, bson.D{{Key: "collStats", Value: collection.Name()}}).Raw()
		if sharded, _ := document.Get(stats, "sharded").BooleanOK(); err != nil || !sharded {
			return err
		}
		return fmt.Errorf("%s is sharded, and its shard key cannot be checked; grant find on config.collections", namespace)
	}
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("read the shard key of %s: %w", namespace, err)
	}
	for field := range document.Members(document.Get(entry, "key").Value) {
		if string(field) != "_id" {
			return fmt.Errorf("%w: %s is sharded on %q, so two shards could each hold a document with one _id; reshard it on _id", ErrNotKeyed, namespace, field)
		}
	}
	return nil
}
