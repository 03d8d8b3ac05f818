package main

import (
	"context"
	_ "embed"
	"errors"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

//go:embed manifest.toa.yaml
var manifestText []byte

type Pot struct {
	Balance int64 `json:"balance"`
}

type Amount struct {
	Cents int64 `json:"cents"`
}

type Receipt struct {
	Balance int64 `json:"balance"`
}

var errPowerCut = errors.New("power cut")

// pots is one instance of the service.
type pots struct {
	*operation.Component
	charge, refill *operation.Operation[Amount, Receipt]
}

// startPots starts an instance. A faulty one fails halfway through a refill.
func startPots(ctx context.Context, db *mongo.Database, faulty bool) (*pots, error) {
	m, err := manifest.Parse(manifestText)
	if err != nil {
		return nil, err
	}
	p := &pots{Component: operation.NewComponent(db, m, operation.Config{})}

	p.charge = operation.Transition(p.Component, "charge", func(_ context.Context, pot *Pot, in Amount) (Receipt, error) {
		if pot.Balance < in.Cents {
			return Receipt{}, operation.Refuse("INSUFFICIENT_FUNDS")
		}
		pot.Balance -= in.Cents
		return Receipt{Balance: pot.Balance}, nil
	})

	p.refill = operation.Transition(p.Component, "refill", func(ctx context.Context, pot *Pot, in Amount) (Receipt, error) {
		// No ID: it is derived from the refill's, so every run of one refill makes the same charge.
		if _, err := p.charge.Call(ctx, operation.Request{Entry: "till"}, in); err != nil {
			return Receipt{}, err
		}
		if faulty {
			return Receipt{}, errPowerCut
		}
		pot.Balance += in.Cents
		return Receipt{Balance: pot.Balance}, nil
	})
	return p, p.Start(ctx)
}
