package main

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/document"
)

var (
	// tight is the fastest thing that a user would write: one write and one record in a transaction, with no read.
	tight = side{name: "tight", open: tightTransaction{}.open}
	// findOne answers a duplicate with one read.
	findOne = side{name: "findOne", open: func(_ context.Context, _ *stage, db *mongo.Database) (serve, error) {
		records := db.Collection(inboxCollection)
		return func(ctx context.Context, c call) (receipt, error) { return readRecord(ctx, records, c) }, nil
	}}
)

type tightTransaction struct {
	// also, if set, makes further writes in the transaction.
	also func(ctx context.Context, db *mongo.Database, c call, reply receipt) error
}

func (t tightTransaction) open(_ context.Context, s *stage, db *mongo.Database) (serve, error) {
	pots, records := db.Collection(potsCollection), db.Collection(inboxCollection)
	sessions, err := s.sessions(db, s.work.callers)
	return func(ctx context.Context, c call) (reply receipt, err error) {
		err = transact(ctx, sessions[c.caller], c, func(ctx context.Context) (err error) {
			if reply, err = writePot(ctx, pots, s.work.kind, c); err != nil {
				return err
			}
			if _, err = records.InsertOne(ctx, recordDocument(s.work.operation(), c, reply, time.Now())); err != nil || t.also == nil {
				return err
			}
			return t.also(ctx, db, c, reply)
		})
		if mongo.IsDuplicateKeyError(err) {
			return readRecord(ctx, records, c)
		}
		return reply, err
	}, err
}

// transact is the driver's WithTransaction, with a way out between attempts.
func transact(ctx context.Context, session *mongo.Session, c call, writes func(context.Context) error) error {
	_, err := session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		if c.isLate() {
			return nil, errGaveUp
		}
		return nil, writes(ctx)
	})
	return err
}

var newState = options.FindOneAndUpdate().SetReturnDocument(options.After)

// writePot does a call's work in one command.
func writePot(ctx context.Context, pots *mongo.Collection, work kind, c call) (receipt, error) {
	if work == creations {
		state := receipt{Balance: c.cents}
		_, err := pots.InsertOne(ctx, potDocument(string(chain.New()), state, 1, time.Now()))
		return state, err
	}
	update := increment(c.cents, 1)
	if work == assignments {
		update = document.New(96).Open("$inc").Int("VERSION", 1).Close().
			Open("$set").Int("balance", c.cents).Time("UPDATED", time.Now()).Close().Done()
	}
	doc, err := pots.FindOneAndUpdate(ctx, byID(c.entry), update, newState).Raw()
	return receiptOf(doc), err
}

func increment(cents, versions int64) bson.Raw {
	return document.New(96).Open("$inc").Int("balance", cents).Int("VERSION", versions).Close().
		Open("$set").Time("UPDATED", time.Now()).Close().Done()
}

// readRecord returns mongo.ErrNoDocuments for a call that has no record.
func readRecord(ctx context.Context, records *mongo.Collection, c call) (receipt, error) {
	doc, err := records.FindOne(ctx, byID(string(c.id))).Raw()
	if err != nil {
		return receipt{}, err
	}
	return receiptOf(doc.Lookup("reply", "output").Value), nil
}
