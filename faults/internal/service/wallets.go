package service

import (
	"context"
	"crypto/sha256"
	"errors"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/inbox"
)

// Wallet is a tracked document. Its key is an ObjectID, and it has no VERSION: the two counts are
// ordinary fields, by which the checker orders its writes. It lacks the traces that top-ups store.
type Wallet struct {
	ID       bson.ObjectID `bson:"_id"`
	Name     string        `bson:"name"`
	Balance  int64         `bson:"balance"`
	Sum      int64         `bson:"sum"`
	Payments int64         `bson:"payments"`
	TopUps   int64         `bson:"topUps"`
}

// State is the wallet as the checker knows it.
func (w *Wallet) State() history.State {
	return history.State{ID: w.Name, Version: w.Payments, TopUps: w.TopUps, Balance: w.Balance, Sum: w.Sum}
}

func walletID(name string) bson.ObjectID {
	hash := sha256.Sum256([]byte(name))
	return bson.ObjectID(hash[:])
}

// wallets is the part of the bank that uses tracked documents.
type wallets struct {
	box     *inbox.Box
	tracked *inbox.Collection[Wallet]
}

// pay moves cents from the first wallet to the second, if the first and the third together have that much.
// A missing wallet counts as empty, and is created if it is one of the two that change.
func (w *wallets) pay(ctx context.Context, id chain.ID, names []string, in input) (inbox.Reply[history.Reply], error) {
	return inbox.Do(ctx, w.box, inbox.Call{Operation: "pay", ID: id}, func(ctx context.Context) (history.Reply, error) {
		dawdle(ctx)
		from, fromErr := w.getOrInsert(ctx, names[0])
		to, toErr := w.getOrInsert(ctx, names[1])
		guarantor, _, guarantorErr := w.get(ctx, names[2])
		if err := errors.Join(fromErr, toErr, guarantorErr); err != nil {
			return history.Reply{}, err
		}
		if from.Balance+guarantor.Balance < in.Cents {
			return refuse(ctx, from.State(), to.State(), guarantor.State())
		}
		from.Balance, from.Sum, from.Payments = from.Balance-in.Cents, from.Sum+in.Mark, from.Payments+1
		to.Balance, to.Sum, to.Payments = to.Balance+in.Cents, to.Sum+in.Mark, to.Payments+1
		return answer(ctx, from.State(), to.State(), guarantor.State())
	})
}

func (w *wallets) get(ctx context.Context, name string) (_ *Wallet, missing bool, _ error) {
	wallet, err := w.tracked.Get(ctx, walletID(name))
	if errors.Is(err, inbox.ErrNotFound) {
		return &Wallet{ID: walletID(name), Name: name}, true, nil
	}
	return wallet, false, err
}

func (w *wallets) getOrInsert(ctx context.Context, name string) (*Wallet, error) {
	wallet, missing, err := w.get(ctx, name)
	if missing {
		err = w.tracked.Insert(ctx, wallet)
	}
	return wallet, err
}
