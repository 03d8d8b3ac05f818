package event

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// LeasesCollection says, for each outbox, which relay works on it.
const LeasesCollection = "oncebox_relays"

func (s Store) leases() *mongo.Collection { return s.rows.Database().Collection(LeasesCollection) }

// Lease takes or extends the outbox's lease, unless another owner has it. Only the server's clock is asked.
func (s Store) Lease(ctx context.Context, owner string, length time.Duration) (held bool, err error) {
	free := field("$or", bson.A{field("$eq", bson.A{"$owner", owner}), field("$lt", bson.A{"$until", "$$NOW"})})
	take := mongo.Pipeline{field("$set", bson.D{
		{Key: "owner", Value: field("$cond", bson.A{free, owner, "$owner"})},
		{Key: "until", Value: field("$cond", bson.A{free, field("$add", bson.A{"$$NOW", length.Milliseconds()}), "$until"})},
	})}
	var lease struct{ Owner string }
	err = s.leases().FindOneAndUpdate(ctx, field("_id", s.Name()), take,
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&lease)
	if mongo.IsDuplicateKeyError(err) {
		return false, nil
	}
	return lease.Owner == owner, err
}

// Release gives the lease up, if owner has it.
func (s Store) Release(ctx context.Context, owner string) error {
	_, err := s.leases().DeleteOne(ctx, bson.D{{Key: "_id", Value: s.Name()}, {Key: "owner", Value: owner}})
	return err
}

// Relayed reports whether some relay has the lease now.
func (s Store) Relayed(ctx context.Context) (bool, error) {
	live, err := s.leases().CountDocuments(ctx, bson.D{{Key: "_id", Value: s.Name()}, {Key: "$expr", Value: field("$gte", bson.A{"$until", "$$NOW"})}})
	return live > 0, err
}
