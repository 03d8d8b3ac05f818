package main

import (
	"context"
	"crypto/rand"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/internal/record"
)

const (
	seedBatchBytes = 1 << 20
	seedWriters    = 3
)

// seed gives every side the same collections, index, entries and records.
func (s *stage) seed(ctx context.Context) error {
	if s.server.sharded {
		for _, name := range []string{potsCollection, inboxCollection} {
			shard := bson.D{{Key: "shardCollection", Value: s.db.Name() + "." + name}, {Key: "key", Value: bson.M{"_id": "hashed"}}}
			if err := s.server.admin(ctx, shard).Err(); err != nil {
				return err
			}
		}
	}
	_, err := s.db.Collection(inboxCollection).Indexes().CreateOne(ctx, mongo.IndexModel{
		Keys: bson.M{"expires": 1}, Options: options.Index().SetName(record.ExpiryIndex).SetExpireAfterSeconds(0),
	})
	if err != nil {
		return err
	}
	if s.work.kind == purchases {
		return s.seedShop(ctx)
	}
	now, notes := time.Now(), randomText(s.work.padding)
	err = s.insert(ctx, potsCollection, s.work.entries, func(i int) bson.Raw { return potDocument(entryID(i), receipt{Notes: notes}, 1, now) })
	if err != nil {
		return err
	}
	err = s.insert(ctx, inboxCollection, s.work.records, func(i int) bson.Raw {
		c := call{id: seededID(i), entry: entryID(i % s.work.entries)}
		return recordDocument(s.work.operation(), c, receipt{Balance: int64(i), Notes: notes}, time.Now())
	})
	if err != nil || !s.work.kept {
		return err
	}
	// Or the checkpoint of a large seed would fall into some side's round.
	return s.server.admin(ctx, bson.D{{Key: "fsync", Value: 1}}).Err()
}

// insert writes n documents in bulk, or those before the first that is nil.
func (s *stage) insert(ctx context.Context, collection string, n int, build func(i int) bson.Raw) error {
	writers, writing := errgroup.WithContext(ctx)
	writers.SetLimit(seedWriters)
	for i := 0; i < n && writing.Err() == nil; {
		var batch []any
		for size := 0; i < n && size < seedBatchBytes; i++ {
			if doc := build(i); doc != nil {
				batch, size = append(batch, doc), size+len(doc)
			} else {
				n = i
			}
		}
		if len(batch) > 0 {
			writers.Go(func() error {
				_, err := s.db.Collection(collection).InsertMany(writing, batch, options.InsertMany().SetOrdered(false))
				return err
			})
		}
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}

// randomText does not shrink to nothing in the server's compression.
func randomText(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()[:size]
}
