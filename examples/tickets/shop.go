package main

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
)

// Show has only the fields that this program needs. The others stay as they are stored.
type Show struct {
	ID    bson.ObjectID `bson:"_id"`
	Price int           `bson:"price"`
	Seats int           `bson:"seats"`
}

type Wallet struct {
	ID      bson.ObjectID `bson:"_id"`
	Balance int           `bson:"balance"`
}

type Order struct {
	ID     bson.ObjectID `bson:"_id"`
	Show   bson.ObjectID `bson:"show"`
	Wallet bson.ObjectID `bson:"wallet"`
	Seat   int           `bson:"seat"`
}

// Purchase asks for one seat. A buyer who sends it again uses the same Key.
type Purchase struct {
	Key          string
	Show, Wallet bson.ObjectID
}

var (
	errSoldOut = inbox.Refuse("SOLD_OUT")
	errNoFunds = inbox.Refuse("INSUFFICIENT_FUNDS")
)

// shop is one instance of the service.
type shop struct {
	box     *inbox.Box
	shows   *inbox.Collection[Show]
	wallets *inbox.Collection[Wallet]
	orders  *inbox.Collection[Order]
}

func openShop(ctx context.Context, db *mongo.Database) (seller, error) {
	box, err := inbox.Open(ctx, db.Collection("orders"), inbox.Config{})
	if err != nil {
		return nil, err
	}
	shows, showsErr := inbox.Track[Show](ctx, box, db.Collection("shows"))
	wallets, walletsErr := inbox.Track[Wallet](ctx, box, db.Collection("wallets"))
	orders, ordersErr := inbox.Track[Order](ctx, box, db.Collection("orders"))
	return &shop{box, shows, wallets, orders}, errors.Join(showsErr, walletsErr, ordersErr)
}

// Sell takes effect once, however often the purchase arrives and at whichever instance.
func (s *shop) Sell(ctx context.Context, p Purchase) (Order, error) {
	return inbox.Once(ctx, s.box, "sell", chain.Of(p.Wallet.Hex(), p.Key), func(ctx context.Context) (Order, error) {
		show, err := s.shows.Get(ctx, p.Show)
		if err != nil {
			return Order{}, err
		}
		wallet, err := s.wallets.Get(ctx, p.Wallet)
		if err != nil {
			return Order{}, err
		}
		if show.Seats == 0 {
			return Order{}, errSoldOut
		}
		if wallet.Balance < show.Price {
			return Order{}, errNoFunds
		}

		// What the callback leaves in show and wallet is committed, together with the order and the reply.
		order := Order{Show: show.ID, Wallet: wallet.ID, Seat: show.Seats}
		show.Seats--
		wallet.Balance -= show.Price
		err = s.orders.Insert(ctx, &order) // fills in order.ID
		return order, err
	})
}

func (s *shop) Close(ctx context.Context) error { return s.box.Close(ctx) }
