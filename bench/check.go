package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// expiringOperation marks seeded records that the server may delete at any time.
const expiringOperation = "expiring"

// check compares what is stored with the calls that were acknowledged.
func (s *stage) check(ctx context.Context) error {
	checkState := s.checkEntries
	if s.work.kind == purchases {
		checkState = s.checkShop
	}
	err := errors.Join(checkState(ctx), s.checkRecords(ctx))
	if err == nil && s.side.check != nil {
		err = s.side.check(ctx, s)
	}
	return err
}

func (s *stage) checkRecords(ctx context.Context) error {
	want := int64(s.work.records)
	if s.work.kind != duplicates {
		want += s.total()
	}
	got, err := s.db.Collection(inboxCollection).CountDocuments(ctx, bson.M{"operation": bson.M{"$ne": expiringOperation}})
	if err == nil && got != want {
		return fmt.Errorf("the inbox has %d records, and the acknowledged calls make %d", got, want)
	}
	return err
}

func (s *stage) checkEntries(ctx context.Context) error {
	cursor, err := s.db.Collection(potsCollection).Find(ctx, bson.M{}, options.Find().SetProjection(bson.M{"balance": 1, "VERSION": 1}))
	if err != nil {
		return err
	}
	defer cursor.Close(ctx)
	var got int64
	for ; cursor.Next(ctx); got++ {
		id := cursor.Current.Lookup("_id").StringValue()
		version, _ := cursor.Current.Lookup("VERSION").AsInt64OK()
		if err := s.checkEntry(id, receiptOf(cursor.Current).Balance, version); err != nil {
			return err
		}
	}
	want := int64(s.work.entries)
	if s.work.kind == creations {
		want += s.total()
	}
	if cursor.Err() == nil && got != want {
		return fmt.Errorf("there are %d entries, and the acknowledged calls make %d", got, want)
	}
	return cursor.Err()
}

func (s *stage) checkEntry(id string, balance, version int64) error {
	var calls int64
	index, err := strconv.ParseUint(id, 16, 32)
	seeded := err == nil && index < uint64(s.work.entries)
	if seeded && (s.work.kind == deposits || s.work.kind == assignments) {
		calls = s.acknowledged[index].Load()
	}
	right := balance == calls && version == 1+calls
	switch {
	case !seeded:
		calls, right = 1, balance == 1 && version == 1
	case s.work.kind == assignments:
		// Any of the calls may have been last, but each raised the version.
		right = (balance > 0) == (calls > 0) && version == 1+calls
	}
	if !right {
		return fmt.Errorf("entry %s has a balance of %d at version %d after %d acknowledged calls", id, balance, version, calls)
	}
	return nil
}
