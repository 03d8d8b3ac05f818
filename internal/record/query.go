package record

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// listBatch keeps a reader of many inboxes from holding 16 MiB of each.
const listBatch = 256

// Find returns the record of an identity, or nil.
func Find(ctx context.Context, inbox *mongo.Collection, id string) (bson.Raw, error) {
	return first(ctx, inbox, bson.D{{Key: "_id", Value: id}}, options.FindOne())
}

// Filter selects records. What is left zero selects all.
type Filter struct {
	Operation, Entry string
	// Since is included and Until is not.
	Since, Until time.Time
}

// Newest returns up to limit records, the latest first and those with no date
// last. No index orders them, so the server reads the whole inbox.
func Newest(ctx context.Context, inbox *mongo.Collection, f Filter, limit int64) (*mongo.Cursor, error) {
	filter := bson.D{}
	where := func(field, operator string, value any, stated bool) {
		if stated {
			filter = append(filter, bson.E{Key: field, Value: bson.D{{Key: operator, Value: value}}})
		}
	}
	where("entry", "$eq", f.Entry, f.Entry != "")
	where("operation", "$eq", f.Operation, f.Operation != "")
	where("at", "$gte", f.Since, !f.Since.IsZero())
	where("at", "$lt", f.Until, !f.Until.IsZero())
	return inbox.Find(ctx, filter, options.Find().
		SetSort(bson.D{{Key: "at", Value: -1}}).SetLimit(limit).SetBatchSize(listBatch).SetAllowDiskUse(true).
		// Read backwards, the newest come first and the sort turns the rest away unsorted.
		SetHint(bson.D{{Key: "$natural", Value: -1}}))
}

// Expiry is what the two ends of [ExpiryIndex] tell without reading the inbox.
type Expiry struct {
	// First and Last are the records that expire soonest and latest. They are zero if none expires.
	First, Last Record
	// Undated is whether some record has no expiry.
	Undated bool
}

// ReadExpiry reads an inbox's [Expiry].
func ReadExpiry(ctx context.Context, inbox *mongo.Collection) (Expiry, error) {
	end := func(filter any, direction int) (Record, bool, error) {
		doc, err := first(ctx, inbox, bson.D{{Key: "expires", Value: filter}}, options.FindOne().
			SetSort(bson.D{{Key: "expires", Value: direction}}).SetProjection(bson.D{{Key: "at", Value: 1}, {Key: "expires", Value: 1}}))
		r, _ := Parse(doc) // only its dates were asked for
		return r, doc != nil, err
	}
	var e Expiry
	var errs [3]error
	dated := bson.D{{Key: "$type", Value: "date"}}
	e.First, _, errs[0] = end(dated, 1)
	e.Last, _, errs[1] = end(dated, -1)
	_, e.Undated, errs[2] = end(nil, 1)
	return e, errors.Join(errs[:]...)
}

func first(ctx context.Context, inbox *mongo.Collection, filter bson.D, opts *options.FindOneOptionsBuilder) (bson.Raw, error) {
	doc, err := inbox.FindOne(ctx, filter, opts).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, nil
	}
	return doc, err
}
