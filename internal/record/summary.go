package record

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
)

const (
	// MaxOperations bounds the operations that a summary counts one by one.
	MaxOperations = 1000

	maxBuckets = 14
	sampleSize = 200
	day        = 24 * time.Hour
)

// Summary counts an inbox.
type Summary struct {
	Calls int64 `json:"calls"`
	// Overdue records have expired, and the TTL monitor has yet to remove them.
	Overdue int64 `json:"overdue"`
	// Undated records do not say when they were made.
	Undated int64     `json:"undated"`
	Oldest  time.Time `json:"oldest,omitzero"`
	Newest  time.Time `json:"newest,omitzero"`
	// Operations has the busiest first. Records that name none count under the empty name.
	Operations []OperationCount `json:"operations"`
	// Others are the calls of operations past MaxOperations.
	Others int64 `json:"otherOperations,omitzero"`
	// Histogram has the earliest first. Its two ends also hold what lies beyond them.
	Histogram     []Bucket `json:"histogram"`
	BucketSeconds int64    `json:"bucketSeconds"`
}

// OperationCount is the number of calls remembered for one operation.
type OperationCount struct {
	Operation string `json:"operation"`
	Calls     int64  `json:"calls"`
}

// Bucket is the number of calls remembered for one stretch of time.
type Bucket struct {
	From  time.Time `json:"from"`
	Calls int64     `json:"calls"`
}

// Summarize counts an inbox in one pass on the server. now is the server's time.
func Summarize(ctx context.Context, inbox *mongo.Collection, now time.Time) (Summary, error) {
	s := Summary{Operations: []OperationCount{}}
	if err := s.layOut(ctx, inbox, now); err != nil {
		return s, err
	}
	// A damaged date converts to null instead of failing the whole count.
	millis := bson.M{"$convert": bson.M{"input": "$at", "to": "double", "onError": nil}}
	groups, err := inbox.Aggregate(ctx, bson.A{bson.M{"$group": bson.M{
		"_id":    bson.M{"operation": "$operation", "bucket": bson.M{"$floor": bson.M{"$divide": bson.A{millis, s.BucketSeconds * 1000}}}},
		"calls":  bson.M{"$sum": 1},
		"oldest": bson.M{"$min": "$at"},
		"newest": bson.M{"$max": "$at"},
	}}})
	if err != nil {
		return s, err
	}
	defer groups.Close(ctx)
	operations := map[string]int64{}
	for groups.Next(ctx) {
		s.add(groups.Current, operations)
	}
	if err := groups.Err(); err != nil {
		return s, err
	}
	for _, name := range slices.Sorted(maps.Keys(operations)) {
		s.Operations = append(s.Operations, OperationCount{name, operations[name]})
	}
	slices.SortStableFunc(s.Operations, func(a, b OperationCount) int { return cmp.Compare(b.Calls, a.Calls) })
	s.Overdue, err = inbox.CountDocuments(ctx, bson.M{"expires": bson.M{"$lt": now}})
	return s, err
}

// layOut chooses the histogram's buckets from a sample, which spares a second pass.
func (s *Summary) layOut(ctx context.Context, inbox *mongo.Collection, now time.Time) error {
	cursor, err := inbox.Aggregate(ctx, bson.A{
		bson.M{"$sample": bson.M{"size": sampleSize}},
		bson.M{"$match": bson.M{"at": bson.M{"$lte": now}}},
		bson.M{"$group": bson.M{"_id": nil, "oldest": bson.M{"$min": "$at"}}},
	})
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	oldest := now
	if cursor.Next(ctx) {
		oldest, _ = document.Get(cursor.Current, "oldest").TimeOK()
	}
	var first, last int64
	for _, width := range []time.Duration{time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour, 2 * time.Hour, 6 * time.Hour, day, 7 * day, 30 * day, 365 * day} {
		s.BucketSeconds = int64(width.Seconds())
		if first, last = oldest.Unix()/s.BucketSeconds, now.Unix()/s.BucketSeconds; last-first < maxBuckets {
			break
		}
	}
	for n := max(first, last-maxBuckets+1); n <= last; n++ {
		s.Histogram = append(s.Histogram, Bucket{From: time.Unix(n*s.BucketSeconds, 0).UTC()})
	}
	return cursor.Err()
}

// add takes in the records of one operation and one bucket.
func (s *Summary) add(group bson.Raw, operations map[string]int64) {
	calls, _ := document.Whole(document.Get(group, "calls"))
	s.Calls += calls
	name, _ := group.Lookup("_id", "operation").StringValueOK()
	if _, known := operations[name]; known || len(operations) < MaxOperations {
		operations[name] += calls
	} else {
		s.Others += calls
	}

	newest, dated := document.Get(group, "newest").TimeOK()
	if !dated || newest.Year() < 1 || newest.Year() > 9999 {
		s.Undated += calls
		return
	}
	oldest, dated := document.Get(group, "oldest").TimeOK()
	if !dated {
		oldest = newest
	}
	if s.Oldest.IsZero() || oldest.Before(s.Oldest) {
		s.Oldest = oldest.UTC()
	}
	if newest.After(s.Newest) {
		s.Newest = newest.UTC()
	}
	bucket := (newest.Unix() - s.Histogram[0].From.Unix()) / s.BucketSeconds
	s.Histogram[min(max(bucket, 0), int64(len(s.Histogram)-1))].Calls += calls
}
