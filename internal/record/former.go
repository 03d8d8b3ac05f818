package record

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/mongostore"
)

// formerIndex is the TTL index on `at` by which earlier releases of Toa expired records. Those records have no `expires`.
const formerIndex = "inbox_at"

const codeIndexNotFound = 27

func isFormer(index mongostore.Index) bool {
	return index.Name == formerIndex && index.TTL != nil && !index.Unique && document.Get(index.Key, "at").Type != 0
}

// upgrade gives the records of earlier releases an expiry, and then drops their
// index, if there is one. Such a record does not say which operation it belongs
// to, so it gets the longest window, and never less than it had.
func upgrade(ctx context.Context, inbox *mongo.Collection, former *mongostore.Index, longest time.Duration) error {
	millis := float64(longest.Milliseconds())
	if former != nil && *former.TTL*1000 > millis {
		millis = *former.TTL * 1000
	}
	// Looking first spares a service with no such records the privilege to update its inbox.
	undated := bson.D{{Key: "expires", Value: nil}}
	found, err := first(ctx, inbox, undated, options.FindOne().SetProjection(bson.D{{Key: "_id", Value: 1}}))
	if found != nil {
		at := bson.M{"$convert": bson.M{"input": "$at", "to": "date", "onError": "$$NOW", "onNull": "$$NOW"}}
		_, err = inbox.UpdateMany(ctx, undated, bson.A{bson.M{"$set": bson.M{"expires": bson.M{"$add": bson.A{at, millis}}}}})
	}
	if err != nil {
		return fmt.Errorf("give the old records of %s an expiry, which takes the privilege update: %w", inbox.Name(), err)
	}
	if former == nil {
		return nil
	}
	// Another instance may be doing the same.
	if err := inbox.Indexes().DropOne(ctx, formerIndex); err != nil && !mongostore.HasCode(err, codeIndexNotFound) {
		return fmt.Errorf("drop the index %s of %s, which takes the privilege dropIndex: %w", formerIndex, inbox.Name(), err)
	}
	return nil
}
