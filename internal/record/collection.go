package record

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/store"
)

// ExpiryIndex is the inbox's only index. Each record carries its own expiry, so
// the index is the same whatever the retention.
const ExpiryIndex = "inbox_expires"

// Prepare creates an inbox, brings one of an earlier release of Toa up to date,
// and refuses one that could forget a call within longest or hold two records of it.
func Prepare(ctx context.Context, storage *mongostore.Store, namespace store.Namespace, longest time.Duration, log *zerolog.Logger) error {
	if err := storage.CreateKeyed(ctx, namespace); err != nil {
		return err
	}
	ctx, inbox := mongostore.Outside(ctx), storage.Collection(namespace)
	former, err := ensureExpiry(ctx, inbox, longest)
	if err != nil {
		return err
	}
	// This may rightly be slow on a large inbox, so only the caller's context bounds it.
	if err = upgrade(ctx, inbox, former, longest); err == nil || ctx.Err() != nil {
		return err
	}
	if former != nil {
		if _, unsafe := CheckIndexes(inbox.Name(), []mongostore.Index{*former}, longest); unsafe != nil {
			return errors.Join(unsafe, err)
		}
	}
	log.Warn().Err(err).Msg("left the old records of the inbox for a later start")
	return nil
}

// ensureExpiry checks the indexes and creates [ExpiryIndex]. It returns the former index unchecked, if there is one.
func ensureExpiry(ctx context.Context, inbox *mongo.Collection, longest time.Duration) (former *mongostore.Index, err error) {
	err = mongostore.Persist(ctx, func(ctx context.Context) error {
		indexes, err := mongostore.Indexes(ctx, inbox)
		if err != nil {
			return fmt.Errorf("list the indexes of %s: %w", inbox.Name(), err)
		}
		if at := slices.IndexFunc(indexes, isFormer); at >= 0 {
			former = new(indexes[at])
		}
		expiring, err := CheckIndexes(inbox.Name(), slices.DeleteFunc(indexes, isFormer), longest)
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
	return former, err
}

// CheckIndexes reports whether an index already expires records, and refuses
// those that would remove a record within longest or clash between calls.
func CheckIndexes(inbox string, indexes []mongostore.Index, longest time.Duration) (expiring bool, err error) {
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
