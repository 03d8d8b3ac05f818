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

type Shipment struct {
	Parcel string `json:"parcel"`
}

// startOrders binds handler to an operation with steps, on a new server, and returns what stops both.
func startOrders(handler func(context.Context, *Shipment, int64) (string, error)) (*operation.Operation[int64, string], func()) {
	ctx := context.Background()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	server, err := oncetest.StartMongo(ctx)
	check(err)
	m, err := manifest.Parse([]byte(`
namespace: tea
name: orders
entity:
  properties: {parcel: {type: string}}
operations:
  place: {once: true, steps: true, concurrency: none, errors: [DECLINED]}
`))
	check(err)
	key := make([]byte, 32)
	_, _ = rand.Read(key)
	orders := operation.NewComponent(server.NewDatabase(), m, operation.Config{Steps: step.Config{Keys: [][]byte{key}}})
	place := operation.Transition(orders, "place", handler)
	check(orders.Start(ctx))
	return place, func() { check(orders.Stop(ctx)); server.Stop() }
}

func Example() {
	bank := oncetest.NewProvider(func(int64) (string, error) { return "charge-1", nil })
	post := oncetest.NewProvider(func(charge string) (string, error) { return "parcel for " + charge, nil })
	charge := step.New("charge", step.Provider{Window: 24 * time.Hour}, bank.Send)
	ship := step.New("ship", step.Provider{Window: time.Hour}, post.Send)

	// The manifest declares place: {once: true, steps: true}.
	place, stop := startOrders(func(ctx context.Context, s *Shipment, cents int64) (string, error) {
		paid, err := charge.Do(ctx, cents)
		if err != nil {
			return "", err
		}
		s.Parcel, err = ship.Do(ctx, paid)
		return s.Parcel, err
	})
	defer stop()

	post.Next(oncetest.Lost)
	ctx, request := context.Background(), operation.Request{ID: chain.New()}
	_, err := place.Call(ctx, request, 500)
	fmt.Println("in doubt:", errors.Is(err, step.ErrInDoubt))
	fmt.Println(place.Call(ctx, request, 500))
	fmt.Println(len(bank.Keys()), "charge sent,", len(post.Effects()), "parcel shipped")
	// Output:
	// in doubt: true
	// parcel for charge-1 <nil>
	// 1 charge sent, 1 parcel shipped
}

func ExampleFail() {
	charge := step.New("charge", step.Provider{Window: 24 * time.Hour}, func(context.Context, string, int64) (string, error) {
		return "", step.Fail("card_declined") // the provider's definite "no"
	})
	place, stop := startOrders(func(ctx context.Context, _ *Shipment, cents int64) (string, error) {
		paid, err := charge.Do(ctx, cents)
		if errors.Is(err, step.Fail("card_declined")) {
			return "", operation.Refuse("DECLINED")
		}
		return paid, err
	})
	defer stop()

	_, err := place.Call(context.Background(), operation.Request{ID: chain.New()}, 500)
	fmt.Println(errors.Is(err, operation.Refuse("DECLINED")))
	// Output: true
}

// resend calls a handler whose step sends what request returns. It loses the first answer, so the handler runs twice.
func resend[T any](request func(context.Context) T) (sent []T) {
	post := oncetest.NewProvider(func(T) (string, error) { return "parcel-1", nil })
	ship := step.New("ship", step.Provider{Window: time.Hour}, post.Send)
	place, stop := startOrders(func(ctx context.Context, _ *Shipment, _ int64) (string, error) {
		sent = append(sent, request(ctx))
		return ship.Do(ctx, sent[len(sent)-1])
	})
	defer stop()
	post.Next(oncetest.Lost)
	call := operation.Request{ID: chain.New()}
	_, _ = place.Call(context.Background(), call, 500)
	fmt.Println(place.Call(context.Background(), call, 500))
	return sent
}

func ExampleNow() {
	// With time.Now the second run would send another request, and end in ErrDiverged.
	due := resend(func(ctx context.Context) time.Time { return step.Now(ctx).Add(48 * time.Hour) })
	fmt.Println(due[0].Equal(due[1]))
	// Output:
	// parcel-1 <nil>
	// true
}

func ExampleNewID() {
	labels := resend(func(ctx context.Context) string { return "label-" + step.NewID(ctx) })
	fmt.Println(labels[0] == labels[1])
	// Output:
	// parcel-1 <nil>
	// true
}
