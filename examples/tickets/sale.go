package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"golang.org/x/sync/errgroup"
)

const (
	buyers = 32
	price  = 25
	venue  = "Town Hall"

	topUp      = 10
	topUpEvery = 10 * time.Millisecond
)

// sale is one show, its buyers, and what they and the plain writer were told.
type sale struct {
	db        *mongo.Database
	instances [2]seller
	show      bson.ObjectID
	seats     int
	buyers    [buyers]buyer
}

type buyer struct {
	wallet bson.ObjectID
	orders []Order
	topUps int
}

// opening is a new wallet's balance, which would pay for the whole show.
func (s *sale) opening() int { return s.seats * price }

// seed writes the collections as another program would: with ObjectID keys, with
// no version field, and with fields that this program's types do not have.
func seed(ctx context.Context, db *mongo.Database, seats int) (*sale, error) {
	s := &sale{db: db, show: bson.NewObjectID(), seats: seats}
	var wallets []bson.M
	for i := range s.buyers {
		s.buyers[i].wallet = bson.NewObjectID()
		wallets = append(wallets, bson.M{"_id": s.buyers[i].wallet, "balance": s.opening(), "topUps": 0})
	}
	_, showErr := db.Collection("shows").InsertOne(ctx, bson.M{"_id": s.show, "venue": venue, "price": price, "seats": seats})
	_, walletsErr := db.Collection("wallets").InsertMany(ctx, wallets)
	return s, errors.Join(showErr, walletsErr, db.CreateCollection(ctx, "orders"))
}

// hold lets the buyers buy until the show is sold out, and returns how long that took.
func (s *sale) hold(ctx context.Context) (time.Duration, error) {
	over := make(chan struct{})
	var writer errgroup.Group
	writer.Go(func() error { return s.topUpWallets(ctx, over) })

	began := time.Now()
	crowd, buying := errgroup.WithContext(ctx)
	for i := range s.buyers {
		crowd.Go(func() error { return s.buy(buying, &s.buyers[i]) })
	}
	err := crowd.Wait()
	took := time.Since(began)
	close(over)
	return took, errors.Join(err, writer.Wait())
}

// buy sends each purchase to both instances at once, and wants the same answer from both.
func (s *sale) buy(ctx context.Context, b *buyer) error {
	for len(b.orders) <= s.seats {
		p := Purchase{Key: fmt.Sprint("purchase-", len(b.orders)), Show: s.show, Wallet: b.wallet}
		var orders [2]Order
		var errs [2]error
		var copies sync.WaitGroup
		for i, instance := range s.instances {
			copies.Go(func() { orders[i], errs[i] = instance.Sell(ctx, p) })
		}
		copies.Wait()

		switch {
		case errors.Is(errs[0], errSoldOut) && errors.Is(errs[1], errSoldOut):
			return nil
		case errs[0] != nil || errs[1] != nil:
			return errors.Join(errs[:]...)
		case orders[0] != orders[1]:
			return fmt.Errorf("one purchase got two replies: %+v", orders)
		}
		b.orders = append(b.orders, orders[0])
	}
	return errors.New("one buyer was sold more seats than the show has")
}

// topUpWallets is the other program. It knows nothing of Oncebox, and uses no transaction.
func (s *sale) topUpWallets(ctx context.Context, over <-chan struct{}) error {
	for {
		b := &s.buyers[rand.IntN(buyers)]
		if _, err := s.db.Collection("wallets").UpdateByID(ctx, b.wallet, bson.M{"$inc": bson.M{"balance": topUp, "topUps": 1}}); err != nil {
			return err
		}
		b.topUps++
		select {
		case <-over:
			return nil
		case <-time.After(topUpEvery):
		}
	}
}
