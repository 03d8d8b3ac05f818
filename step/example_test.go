package step_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func Example() {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	server, err := oncetest.StartMongo(ctx)
	check(err)
	defer server.Stop()
	m, err := manifest.Parse([]byte(`
namespace: tea
name: orders
entity:
  properties: {parcel: {type: string}}
operations:
  place: {once: true, steps: true, concurrency: none}
`))
	check(err)

	bank := oncetest.NewProvider(func(int64) (string, error) { return "charge-1", nil })
	post := oncetest.NewProvider(func(charge string) (string, error) { return "parcel for " + charge, nil })
	charge := step.New("charge", step.Provider{Window: 24 * time.Hour}, bank.Send)
	ship := step.New("ship", step.Provider{Window: time.Hour}, post.Send)

	key := make([]byte, 32)
	_, _ = rand.Read(key)
	orders := operation.NewComponent(server.NewDatabase(), m, operation.Config{Steps: step.Config{Keys: [][]byte{key}}})
	type Shipment struct {
		Parcel string `json:"parcel"`
	}
	place := operation.Transition(orders, "place", func(ctx context.Context, s *Shipment, cents int64) (string, error) {
		paid, err := charge.Do(ctx, cents)
		if err != nil {
			return "", err
		}
		s.Parcel, err = ship.Do(ctx, paid)
		return s.Parcel, err
	})
	check(orders.Start(ctx))
	defer func() { check(orders.Stop(ctx)) }()

	post.Next(oncetest.Lost)
	request := operation.Request{ID: chain.New()}
	_, err = place.Call(ctx, request, 500)
	fmt.Println("in doubt:", errors.Is(err, step.ErrInDoubt))
	fmt.Println(place.Call(ctx, request, 500))
	fmt.Println(len(bank.Keys()), "charge sent,", len(post.Effects()), "parcel shipped")
	// Output:
	// in doubt: true
	// parcel for charge-1 <nil>
	// 1 charge sent, 1 parcel shipped
}
