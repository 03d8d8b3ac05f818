package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
)

// toa sends the commands of Toa's runtime, in its order, from Go and with no schema checks. It does deposits only.
var toa = side{name: "toa", open: openToa}

// Toa's schedule after a lost version.
const (
	toaRetries      = 32
	toaFirstBackoff = 10 * time.Millisecond
	toaLastBackoff  = 5 * time.Second
)

var errLostVersion = errors.New("the entry changed after it was read")

func openToa(_ context.Context, s *stage, db *mongo.Database) (serve, error) {
	pots, records := db.Collection(potsCollection), db.Collection(inboxCollection)
	sessions, err := s.sessions(db, s.work.callers)

	attempt := func(ctx context.Context, c call) (receipt, error) {
		doc, err := pots.FindOne(ctx, byID(c.entry)).Raw()
		if err != nil {
			return receipt{}, err
		}
		state, version := receiptOf(doc), doc.Lookup("VERSION").AsInt64()
		state.Balance += c.cents
		return state, transact(ctx, sessions[c.caller], c, func(ctx context.Context) error {
			if _, err := records.InsertOne(ctx, recordDocument(s.work.operation(), c, state, time.Now())); err != nil {
				return err
			}
			unchanged := document.New(64).String("_id", c.entry).Int("VERSION", version).Done()
			replaced, err := pots.ReplaceOne(ctx, unchanged, potDocument(c.entry, state, version+1, doc.Lookup("CREATED").Time()))
			if err == nil && replaced.MatchedCount == 0 {
				return errLostVersion
			}
			return err
		})
	}

	return func(ctx context.Context, c call) (receipt, error) {
		if reply, err := readRecord(ctx, records, c); !errors.Is(err, mongo.ErrNoDocuments) {
			return reply, err
		}
		backoff := toaFirstBackoff
		for range 1 + toaRetries {
			if reply, err := attempt(ctx, c); !errors.Is(err, errLostVersion) {
				return reply, err
			}
			select {
			case <-time.After(backoff/2 + rand.N(backoff)):
				backoff = min(backoff*3/2, toaLastBackoff)
			case <-c.late:
				return receipt{}, errGaveUp
			}
		}
		return receipt{}, errGaveUp
	}, err
}
