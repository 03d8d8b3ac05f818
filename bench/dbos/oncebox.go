package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

// Each workflow also creates an entity, which DBOS's side has no counterpart to.
const ordersManifest = `
namespace: bench
name: orders
entity:
  properties:
    cents: {type: integer}
operations:
  place: {once: true, steps: true, concurrency: none}
`

func startOncebox(ctx context.Context) (_ *side, err error) {
	m, err := manifest.Parse([]byte(ordersManifest))
	if err != nil {
		return nil, err
	}
	server, err := servers.StartReplicaSet(ctx, servers.MongoConfig{})
	if err != nil {
		return nil, err
	}
	client, err := mongo.Connect(options.Client().ApplyURI(server.URI))
	if err != nil {
		server.Stop()
		return nil, err
	}
	db, key := client.Database("bench"), make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	orders := operation.NewComponent(db, m, operation.Config{Steps: step.Config{Keys: [][]byte{key}}})
	s := &side{
		finished: func(ctx context.Context) (int64, error) { return finishedOrders(ctx, db) },
		stop: func() {
			// The server and its data are about to go.
			_ = orders.Stop(ctx)
			_ = client.Disconnect(ctx)
			server.Stop()
		},
	}
	place := operation.Transition(orders, "place", placeOrder(s))
	s.run = func(ctx context.Context, id string, in amount) (amount, error) {
		return place.Call(ctx, operation.Request{ID: chain.ID(id)}, in)
	}
	var build struct{ Version string }
	if err := errors.Join(orders.Start(ctx), db.RunCommand(ctx, bson.M{"buildInfo": 1}).Decode(&build)); err != nil {
		s.stop()
		return nil, err
	}
	s.name = "Oncebox, MongoDB " + build.Version
	return s, nil
}

func placeOrder(s *side) func(context.Context, *amount, amount) (amount, error) {
	var steps []*step.Step[amount, amount]
	for _, name := range stepNames {
		steps = append(steps, step.New(name, step.Provider{Window: 24 * time.Hour},
			func(_ context.Context, _ string, request amount) (amount, error) { return s.provider(request) }))
	}
	return func(ctx context.Context, order *amount, in amount) (_ amount, err error) {
		if in, err = steps[0].Do(ctx, in); err != nil {
			return in, err
		}
		if in, err = steps[1].Do(ctx, in); err != nil {
			return in, err
		}
		*order, err = steps[2].Do(ctx, in)
		return *order, err
	}
}

func finishedOrders(ctx context.Context, db *mongo.Database) (int64, error) {
	var counts [3]int64
	for i, name := range []string{"bench_orders", "bench_orders_inbox", "bench_orders_steps"} {
		var err error
		if counts[i], err = db.Collection(name).CountDocuments(ctx, bson.D{}); err != nil {
			return 0, err
		}
	}
	if counts[0] != counts[1] || counts[2] != 0 {
		return 0, fmt.Errorf("%d orders, %d replies and %d step records", counts[0], counts[1], counts[2])
	}
	return counts[0], nil
}
