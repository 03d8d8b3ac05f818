package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// What every side stores for purchases. The documents have ObjectID keys and no version field.
const (
	showsCollection  = "bench_shows"
	ordersCollection = "bench_orders"
	// The box is opened on the wallets. With this name, its records are where those of every other row are.
	walletsCollection = potsCollection

	walletCount = 10_000
	// plenty is the seats of a new show and the balance of a new wallet. No round can use it up.
	plenty = 1_000_000_000
)

type show struct {
	ID    bson.ObjectID `bson:"_id"`
	Title string        `bson:"title"`
	Seats int64         `bson:"seats"`
}

type wallet struct {
	ID       bson.ObjectID `bson:"_id"`
	Currency string        `bson:"currency"`
	Balance  int64         `bson:"balance"`
}

type order struct {
	ID     bson.ObjectID `bson:"_id"`
	Show   bson.ObjectID `bson:"show"`
	Wallet bson.ObjectID `bson:"wallet"`
	// Seat is the number of seats that the purchase left, so no two orders of one show have the same.
	Seat int64 `bson:"seat"`
}

// objectID is the key of the show or the wallet with this index.
func objectID(index int) bson.ObjectID {
	id := bson.ObjectID{0x65}
	binary.BigEndian.PutUint32(id[8:], uint32(index))
	return id
}

// showAfter is a show as it must be stored after so many purchases.
func showAfter(index int, purchases int64) show {
	return show{ID: objectID(index), Title: "Matinee", Seats: plenty - purchases}
}

// walletAfter is a wallet as it must be stored after so many purchases.
func walletAfter(index int, purchases int64) wallet {
	return wallet{ID: objectID(index), Currency: "EUR", Balance: plenty - purchases}
}

func (s *stage) seedShop(ctx context.Context) error {
	return errors.Join(
		seedDocuments(ctx, s.db.Collection(showsCollection), s.work.entries, showAfter),
		seedDocuments(ctx, s.db.Collection(walletsCollection), walletCount, walletAfter),
		s.db.CreateCollection(ctx, ordersCollection),
	)
}

func seedDocuments[T any](ctx context.Context, collection *mongo.Collection, n int, after func(int, int64) T) error {
	docs := make([]T, n)
	for i := range docs {
		docs[i] = after(i, 0)
	}
	_, err := collection.InsertMany(ctx, docs)
	return err
}

func (s *stage) checkShop(ctx context.Context) error {
	return errors.Join(
		checkDocuments(ctx, s.db.Collection(showsCollection), s.acknowledged, showAfter),
		checkDocuments(ctx, s.db.Collection(walletsCollection), s.paid, walletAfter),
		s.checkOrders(ctx),
	)
}

// checkDocuments compares whole documents, so it also fails if a side has added a field or changed a number's type.
func checkDocuments[T any](ctx context.Context, collection *mongo.Collection, purchases []atomic.Int64, after func(int, int64) T) error {
	stored, err := readAll[bson.Raw](ctx, collection)
	if err != nil {
		return err
	}
	if len(stored) != len(purchases) {
		return fmt.Errorf("%s has %d documents, and was seeded with %d", collection.Name(), len(stored), len(purchases))
	}
	for i, got := range stored {
		want, err := bson.Marshal(after(i, purchases[i].Load()))
		if err != nil {
			return err
		}
		if !bytes.Equal(got, want) {
			return fmt.Errorf("%s has %s, and the acknowledged calls make %s", collection.Name(), got, bson.Raw(want))
		}
	}
	return nil
}

// checkOrders wants an order for each seat that was sold, and one for each cent that a wallet paid.
func (s *stage) checkOrders(ctx context.Context) error {
	orders, err := readAll[order](ctx, s.db.Collection(ordersCollection))
	if err != nil {
		return err
	}
	if int64(len(orders)) != s.total() {
		return fmt.Errorf("there are %d orders, and the acknowledged calls make %d", len(orders), s.total())
	}
	sold, paid := map[order]bool{}, map[bson.ObjectID]int64{}
	for _, o := range orders {
		sold[order{Show: o.Show, Seat: o.Seat}] = true
		paid[o.Wallet]++
	}
	for i := range s.acknowledged {
		for seat := plenty - s.acknowledged[i].Load(); seat < plenty; seat++ {
			if !sold[order{Show: objectID(i), Seat: seat}] {
				return fmt.Errorf("no order has seat %d of show %s", seat, objectID(i).Hex())
			}
		}
	}
	for i := range s.paid {
		if got, want := paid[objectID(i)], s.paid[i].Load(); got != want {
			return fmt.Errorf("wallet %s has %d orders after %d acknowledged calls", objectID(i).Hex(), got, want)
		}
	}
	return nil
}

// readAll returns a collection's documents in the order of their keys.
func readAll[T any](ctx context.Context, collection *mongo.Collection) (docs []T, err error) {
	cursor, err := collection.Find(ctx, bson.M{}, options.Find().SetSort(bson.M{"_id": 1}))
	if err == nil {
		err = cursor.All(ctx, &docs)
	}
	return docs, err
}
