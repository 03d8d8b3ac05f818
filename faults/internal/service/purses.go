package service

import (
	"context"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/inbox"
)

// Document is an account, a purse or a page of the journal as the driver reads it.
type Document struct {
	ID                  string `bson:"_id"`
	Version             int64  `bson:"VERSION"`
	Balance, Sum, Label int64
	TopUps              int64 `bson:"topUps"`
	Moves               []history.Move
}

// State leaves out the traces.
func (d Document) State() history.State {
	return history.State{ID: d.ID, Version: d.Version, Balance: d.Balance, Sum: d.Sum, Label: d.Label, TopUps: d.TopUps}
}

// purses is the part of the bank that has its own MongoDB code.
type purses struct {
	collection *mongo.Collection
	box        *inbox.Box
}

func (p *purses) add(ctx context.Context, id chain.ID, entry string, in input) (inbox.Reply[history.Reply], error) {
	return inbox.Do(ctx, p.box, inbox.Call{Operation: "add", ID: id}, func(ctx context.Context) (history.Reply, error) {
		return p.change(ctx, entry, in)
	})
}

func (p *purses) change(ctx context.Context, entry string, in input) (history.Reply, error) {
	dawdle(ctx)
	purse := Document{ID: entry}
	err := p.collection.FindOne(ctx, bson.M{"_id": entry}).Decode(&purse)
	if err != nil && !errors.Is(err, mongo.ErrNoDocuments) {
		return history.Reply{}, err
	}
	state := purse.State()
	if state.Balance+in.Cents < 0 {
		return refuse(ctx, state)
	}
	change := bson.M{"$inc": bson.M{"VERSION": 1, "balance": in.Cents, "sum": in.Mark}}
	if _, err := p.collection.UpdateByID(ctx, entry, change, options.UpdateOne().SetUpsert(true)); err != nil {
		return history.Reply{}, err
	}
	return answer(ctx, credit(&state, in.Cents, in.Mark))
}
