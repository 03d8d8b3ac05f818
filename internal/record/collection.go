package record

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/document"
)

// ExpiryIndex is the inbox's only index. Each record carries its own expiry, so
// the index is the same whatever the retention.
const ExpiryIndex = "inbox_expires"

const codeUnauthorized = 13

// Prepare creates the engine's inbox, and refuses one that could forget a call
// within longest or hold two records of it.
func Prepare(ctx context.Context, engine *commit.Engine, longest time.Duration) error {
	inbox := engine.Database().Collection(engine.Name + Suffix)
	if err := engine.CreateKeyed(ctx, inbox.Name()); err != nil {
		return err
	}
	return commit.Persist(commit.Outside(ctx), func(ctx context.Context) error {
		indexes, err := commit.Indexes(ctx, inbox)
		if err != nil {
			return fmt.Errorf("list the indexes of %s: %w", inbox.Name(), err)
		}
		expiring, err := CheckIndexes(inbox.Name(), indexes, longest)
		if engine.Sharded() {
			err = errors.Join(err, CheckShardKey(ctx, inbox))
		}
		if err != nil || expiring {
			return err
		}
		_, err = inbox.Indexes().CreateOne(ctx, mongo.IndexModel{
			Keys:    bson.D{{Key: "expires", Value: 1}},
			Options: options.Index().SetName(ExpiryIndex).SetExpireAfterSeconds(0),
		})
		if err != nil {
			return fmt.Errorf("create the TTL index %s on %s; drop any other index of that name or on expires: %w", ExpiryIndex, inbox.Name(), err)
		}
		return nil
	})
}

// CheckIndexes reports whether an index already expires records, and refuses
// those that would remove a record within longest or clash between calls.
func CheckIndexes(inbox string, indexes []commit.Index, longest time.Duration) (expiring bool, err error) {
	for _, index := range indexes {
		on := func(field string) bool { return document.Get(index.Key, field).Type != 0 }
		fix := fmt.Sprintf("run db.getCollection(%q).dropIndex(%q)", inbox, index.Name)
		switch {
		case index.Unique && !on("_id"):
			err = errors.Join(err, fmt.Errorf("the unique index %q on %s would make different calls clash; %s", index.Name, inbox, fix))
		case index.TTL == nil:
		case on("expires") && *index.TTL >= 0:
			expiring = expiring || index.Partial == nil
		case !on("at") || !(*index.TTL >= longest.Seconds()):
			err = errors.Join(err, fmt.Errorf("the TTL index %q on %s would remove records before their window of %.0f seconds ends; %s",
				index.Name, inbox, longest.Seconds(), fix))
		}
	}
	return expiring, err
}

// CheckShardKey refuses an inbox behind mongos that is sharded on anything but
// _id: MongoDB then keeps _id unique only within each shard.
func CheckShardKey(ctx context.Context, inbox *mongo.Collection) error {
	namespace := inbox.Database().Name() + "." + inbox.Name()
	catalog := commit.Durable(inbox.Database().Client(), "config").Collection("collections")
	entry, err := catalog.FindOne(ctx, bson.D{{Key: "_id", Value: namespace}}).Raw()
	if commit.HasCode(err, codeUnauthorized) {
		// Whether it is sharded at all takes no more than readWrite to learn.
		stats, err := inbox.Database().RunCommand(ctx, bson.D{{Key: "collStats", Value: inbox.Name()}}).Raw()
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
	key := document.Get(entry, "key")
	for field := range document.Members(key.Value) {
		if string(field) != "_id" {
			return fmt.Errorf("%s is sharded on %q, so two shards could each record one call; reshard it on _id", namespace, field)
		}
	}
	return nil
}
