package main

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// byHand is the same service without Oncebox, for comparison: a transaction for each purchase.
type byHand struct{ db *mongo.Database }

// reply is what byHand keeps to answer a duplicate.
type reply struct {
	ID    string `bson:"_id"`
	Order Order  `bson:"order"`
}

func openByHand(ctx context.Context, db *mongo.Database) (seller, error) {
	return byHand{db}, db.CreateCollection(ctx, "replies")
}

func (h byHand) Sell(ctx context.Context, p Purchase) (Order, error) {
	session, err := h.db.Client().StartSession()
	if err != nil {
		return Order{}, err
	}
	defer session.EndSession(ctx)

	r, replies := reply{ID: p.Wallet.Hex() + "/" + p.Key}, h.db.Collection("replies")
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (_ any, err error) {
		if r.Order, err = h.write(ctx, p); err != nil {
			return nil, err
		}
		return replies.InsertOne(ctx, r)
	}, options.Transaction().SetWriteConcern(writeconcern.Majority()))

	// A duplicate fails on the reply's key, or earlier if the first copy took the last seat or the last of the money.
	if err != nil && replies.FindOne(ctx, bson.M{"_id": r.ID}).Decode(&r) != nil {
		return Order{}, err
	}
	return r.Order, nil
}

func (h byHand) write(ctx context.Context, p Purchase) (Order, error) {
	var show Show // as it was before the update
	if err := h.take(ctx, "shows", p.Show, "seats", 1).Decode(&show); err != nil {
		return Order{}, refusedIfMissing(err, errSoldOut)
	}
	if err := h.take(ctx, "wallets", p.Wallet, "balance", show.Price).Err(); err != nil {
		return Order{}, refusedIfMissing(err, errNoFunds)
	}
	order := Order{ID: bson.NewObjectID(), Show: p.Show, Wallet: p.Wallet, Seat: show.Seats}
	_, err := h.db.Collection("orders").InsertOne(ctx, order)
	return order, err
}

// take subtracts an amount from a field. It matches no document if the field holds less.
func (h byHand) take(ctx context.Context, collection string, id bson.ObjectID, field string, amount int) *mongo.SingleResult {
	return h.db.Collection(collection).FindOneAndUpdate(ctx, bson.M{"_id": id, field: bson.M{"$gte": amount}}, bson.M{"$inc": bson.M{field: -amount}})
}

func refusedIfMissing(err, refusal error) error {
	if errors.Is(err, mongo.ErrNoDocuments) {
		return refusal
	}
	return err
}

func (byHand) Close(context.Context) error { return nil }
