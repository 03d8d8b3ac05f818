package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// check compares what is stored with what the buyers and the plain writer were told.
func (s *sale) check(ctx context.Context, out io.Writer) error {
	var told []Order
	var wallets []bson.M
	var topUps int
	for _, b := range s.buyers {
		told, topUps = append(told, b.orders...), topUps+b.topUps
		wallets = append(wallets, bson.M{"_id": b.wallet, "topUps": b.topUps, "balance": s.opening() + b.topUps*topUp - len(b.orders)*price})
	}
	slices.SortFunc(told, func(a, b Order) int { return a.Seat - b.Seat })
	eachSeatOnce := len(told) == s.seats
	for i, order := range told {
		eachSeatOnce = eachSeatOnce && order.Seat == i+1
	}

	orders, ordersErr := ordersBySeat(ctx, s.db)
	rightShows, showsErr := s.db.Collection("shows").CountDocuments(ctx, bson.M{"_id": s.show, "seats": 0, "price": price, "venue": venue})
	rightWallets, walletsErr := s.db.Collection("wallets").CountDocuments(ctx, bson.M{"$or": wallets})
	if err := errors.Join(ordersErr, showsErr, walletsErr); err != nil {
		return err
	}
	return errors.Join(
		report(out, eachSeatOnce, "%d purchases got two equal replies, and each of the %d seats was sold once", len(told), s.seats),
		report(out, slices.Equal(orders, told), "the %d stored orders are those in the replies", len(orders)),
		report(out, rightShows == 1, "the show has no seats left, and still has its venue"),
		report(out, rightWallets == buyers, "%d of %d wallets are right, after their orders and %d top-ups", rightWallets, buyers, topUps),
	)
}

func ordersBySeat(ctx context.Context, db *mongo.Database) (orders []Order, err error) {
	cursor, err := db.Collection("orders").Find(ctx, bson.M{}, options.Find().SetSort(bson.M{"seat": 1}))
	if err == nil {
		err = cursor.All(ctx, &orders)
	}
	return orders, err
}

func report(out io.Writer, held bool, format string, args ...any) error {
	line := fmt.Sprintf(format, args...)
	if !held {
		fmt.Fprintln(out, "  FAIL", line)
		return errors.New("did not hold: " + line)
	}
	fmt.Fprintln(out, "  ok  ", line)
	return nil
}
