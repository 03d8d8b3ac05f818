package main

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/document"
)

var (
	// tracked makes a purchase with tracked documents inside inbox.Once.
	tracked = side{name: oncebox.name, open: openTracked}
	// tightPurchase makes it in the fastest transaction that a user would write: two updates and two inserts, with no read.
	tightPurchase = side{name: tight.name, open: openTightPurchase}
)

// trackedRows change two documents and insert a third, in collections that another program made.
func trackedRows() []row {
	sides, withPinned := []side{tracked, tightPurchase}, []side{tracked, tracked.pinned(), tightPurchase}

	return []row{{
		name: "tracked-1", title: "1 caller, tracked documents",
		work:    workload{kind: purchases, callers: 1},
		sides:   sides,
		targets: []target{faster(0.9, tightPurchase)},
	}, {
		name: "tracked-64", title: "64 callers, tracked documents",
		work:    workload{kind: purchases},
		sides:   sides,
		targets: []target{faster(4, tightPurchase)},
	}, {
		name: "tracked-256", title: "256 callers, tracked documents",
		work:    workload{kind: purchases, callers: 256},
		sides:   sides,
		targets: []target{faster(6, tightPurchase)},
	}, {
		name: "tracked-hot", title: "64 callers, tracked, one of two is hot",
		work:    workload{kind: purchases, entries: 1},
		sides:   sides,
		targets: []target{faster(25, tightPurchase), {figure: p99, relation: under, bound: 0.05, against: tightPurchase.name}},
	}, {
		name: "tracked-instances", title: "64 callers, 4 instances, tracked documents",
		work:    workload{kind: purchases, instances: 4},
		sides:   withPinned,
		targets: []target{faster(2.2, tightPurchase), noneStarved},
	}, {
		name: "tracked-instances-hot", title: "64 callers, 4 instances, tracked, one is hot",
		work:    workload{kind: purchases, instances: 4, entries: 1},
		sides:   withPinned,
		targets: []target{faster(8, tightPurchase), noneStarved},
	}}
}

func openTracked(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	box, err := inbox.Open(ctx, db.Collection(walletsCollection), inbox.Config{})
	if err != nil {
		return nil, err
	}
	s.atEnd(box.Close)
	shows, showsErr := inbox.Track[show](ctx, box, db.Collection(showsCollection))
	wallets, walletsErr := inbox.Track[wallet](ctx, box, db.Collection(walletsCollection))
	orders, ordersErr := inbox.Track[order](ctx, box, db.Collection(ordersCollection))

	return func(ctx context.Context, c call) (receipt, error) {
		return inbox.Once(ctx, box, s.work.operation(), c.id, func(ctx context.Context) (receipt, error) {
			show, err := shows.Get(ctx, objectID(c.index))
			if err != nil {
				return receipt{}, err
			}
			wallet, err := wallets.Get(ctx, objectID(c.wallet))
			if err != nil {
				return receipt{}, err
			}
			if show.Seats < 1 || wallet.Balance < c.cents {
				return receipt{}, inbox.Refuse("CANNOT_BUY")
			}
			show.Seats--
			wallet.Balance -= c.cents
			return receipt{Balance: wallet.Balance}, orders.Insert(ctx, &order{Show: show.ID, Wallet: wallet.ID, Seat: show.Seats})
		})
	}, errors.Join(showsErr, walletsErr, ordersErr)
}

func openTightPurchase(_ context.Context, s *stage, db *mongo.Database) (serve, error) {
	shows, wallets := db.Collection(showsCollection), db.Collection(walletsCollection)
	orders, records := db.Collection(ordersCollection), db.Collection(inboxCollection)
	sessions, err := s.sessions(db, s.work.callers)

	return func(ctx context.Context, c call) (reply receipt, err error) {
		err = transact(ctx, sessions[c.caller], c, func(ctx context.Context) error {
			// The show goes first, so that an attempt which loses a hot show has wasted only one command.
			seat, err := take(ctx, shows, c.index, "seats", 1)
			if err != nil {
				return err
			}
			if reply.Balance, err = take(ctx, wallets, c.wallet, "balance", c.cents); err != nil {
				return err
			}
			placed := order{ID: bson.NewObjectID(), Show: objectID(c.index), Wallet: objectID(c.wallet), Seat: seat}
			if _, err := orders.InsertOne(ctx, placed); err != nil {
				return err
			}
			_, err = records.InsertOne(ctx, recordDocument(s.work.operation(), c, reply, time.Now()))
			return err
		})
		if mongo.IsDuplicateKeyError(err) {
			return readRecord(ctx, records, c)
		}
		return reply, err
	}, err
}

// take subtracts an amount from a field that holds at least as much, in one command, and returns what is left.
func take(ctx context.Context, from *mongo.Collection, index int, field string, amount int64) (int64, error) {
	id := objectID(index)
	filter := document.New(64).Value("_id", bson.RawValue{Type: bson.TypeObjectID, Value: id[:]}).Open(field).Int("$gte", amount).Close().Done()
	doc, err := from.FindOneAndUpdate(ctx, filter, document.New(48).Open("$inc").Int(field, -amount).Close().Done(), newState).Raw()
	if err != nil {
		return 0, err
	}
	return doc.Lookup(field).AsInt64(), nil
}
