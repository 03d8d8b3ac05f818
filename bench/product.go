package main

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

var (
	oncebox = side{name: "oncebox", open: product{}.open}
	once    = side{name: "oncebox", open: openOnce}
)

// product is the component under test. The zero value has default settings.
type product struct {
	config operation.Config
	// declares is YAML for the end of the manifest.
	declares string
	// also, if set, runs at the end of each transition's handler.
	also func(context.Context, receipt) error
}

// start returns a running component, and the operation that the stage's workload calls.
func (p product) start(ctx context.Context, s *stage, db *mongo.Database) (*operation.Component, *operation.Operation[amount, receipt], error) {
	m, err := manifest.Parse([]byte(potsManifest + p.declares))
	if err != nil {
		return nil, nil, err
	}
	pots := operation.NewComponent(db, m, p.config)
	bound := map[string]*operation.Operation[amount, receipt]{
		"deposit": operation.Transition(pots, "deposit", p.deposit),
		"open":    operation.Transition(pots, "open", p.deposit),
		"reset":   operation.Assignment(pots, "reset", reset),
	}
	s.atEnd(pots.Stop)
	return pots, bound[s.work.operation()], pots.Start(ctx)
}

func (p product) open(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	_, op, err := p.start(ctx, s, db)
	return func(ctx context.Context, c call) (receipt, error) {
		return op.Call(ctx, operation.Request{ID: c.id, Entry: c.entry}, amount{Cents: c.cents, Sleep: int64(c.sleep)})
	}, err
}

func (p product) deposit(ctx context.Context, entity *pot, in amount) (receipt, error) {
	time.Sleep(time.Duration(in.Sleep))
	entity.Balance += in.Cents
	reply := receipt{Balance: entity.Balance, Notes: entity.Notes}
	if p.also != nil {
		return reply, p.also(ctx, reply)
	}
	return reply, nil
}

type changeset struct {
	Balance *int64 `json:"balance"`
}

func reset(_ context.Context, set *changeset, in amount) (*receipt, error) {
	set.Balance = &in.Cents
	return nil, nil // the reply is the new state
}

// openOnce puts the tight transaction's own write inside inbox.Once.
func openOnce(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	pots := db.Collection(potsCollection)
	box, err := inbox.Open(ctx, pots, inbox.Config{})
	if err != nil {
		return nil, err
	}
	s.atEnd(box.Close)
	return func(ctx context.Context, c call) (receipt, error) {
		return inbox.Once(ctx, box, s.work.operation(), c.id, func(ctx context.Context) (receipt, error) {
			return writePot(ctx, pots, s.work.kind, c)
		})
	}, nil
}
