package service

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// topUp writes as a program would that knows nothing of Oncebox: with one plain command,
// in no transaction, and leaving VERSION alone. It creates a missing wallet, but no account.
func (s *Service) topUp(ctx context.Context, order history.Order) history.Result {
	db := s.Client.Database(Database, options.Database().SetWriteConcern(writeconcern.Majority()))
	entry, returnNew := order.Entries[0], options.FindOneAndUpdate().SetReturnDocument(options.After)
	var state history.State
	var err error
	if order.Kind == history.TopUpWallet {
		var wallet Wallet
		update := append(topUpStages(order, "$payments"), bson.M{"$set": bson.M{"name": entry}})
		err = db.Collection(Wallets).FindOneAndUpdate(ctx, bson.M{"_id": walletID(entry)}, update, returnNew.SetUpsert(true)).Decode(&wallet)
		state = wallet.State()
	} else {
		var account Document
		err = db.Collection(Accounts).FindOneAndUpdate(ctx, bson.M{"_id": entry}, topUpStages(order, "$VERSION"), returnNew).Decode(&account)
		state = account.State()
	}
	switch {
	case errors.Is(err, mongo.ErrNoDocuments):
		return history.Result{Outcome: history.Failed}
	case err != nil:
		return history.Result{Outcome: history.Unknown}
	}
	return history.Result{Outcome: history.Answered, Reply: history.Reply{States: []history.State{state}}}
}

// topUpStages add the order's cents and mark, and leave a trace by which the checker finds a top-up whose reply was lost.
// version is the field that counts the calls' writes.
func topUpStages(order history.Order, version string) []bson.M {
	plus := func(field string, amount any) bson.M { return bson.M{"$sum": bson.A{field, amount}} }
	trace := bson.M{"call": order.Number, "version": plus(version, "$topUps")}
	return []bson.M{
		{"$set": bson.M{"balance": plus("$balance", order.Cents), "sum": plus("$sum", order.Mark()), "topUps": plus("$topUps", 1)}},
		{"$set": bson.M{"moves": bson.M{"$concatArrays": bson.A{bson.M{"$ifNull": bson.A{"$moves", bson.A{}}}, bson.A{trace}}}}},
	}
}
