package rabbit_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
	"github.com/oncebox/oncebox/rabbit"
)

func Example() {
	ctx := context.Background()
	server, broker := must(oncetest.StartMongo(ctx)), must(oncetest.StartRabbit(ctx))
	defer server.Stop()
	defer broker.Stop()

	// One service receives.
	heard := make(chan string, 1)
	kitchen := operation.NewComponent(nil, must(manifest.Parse([]byte(`
namespace: example
name: kitchen
receivers:
  orders.placed: brew
`))), operation.Config{})
	operation.StatelessEffect(kitchen, "brew", func(_ context.Context, tea string) (struct{}, error) {
		heard <- tea
		return struct{}{}, nil
	})
	consumer := must(rabbit.NewConsumer(broker.URL, must(receiver.New(kitchen, receiver.Config{})), rabbit.ConsumerConfig{}))
	must(0, errors.Join(kitchen.Start(ctx), consumer.Start(ctx)))
	defer func() { must(0, kitchen.Stop(ctx)) }()
	defer func() { must(0, consumer.Stop(ctx)) }()

	// Another emits.
	box := must(inbox.Open(ctx, server.NewDatabase().Collection("orders"), inbox.Config{}))
	defer box.Close(ctx)
	publisher := must(rabbit.NewPublisher(broker.URL, rabbit.PublisherConfig{}))
	defer publisher.Close()
	relay := must(outbox.NewRelay(box, publisher, outbox.Config{}))
	must(0, relay.Start(ctx))
	defer func() { must(0, relay.Stop(ctx)) }()

	must(inbox.Once(ctx, box, "place", chain.New(), func(ctx context.Context) (string, error) {
		return "placed", outbox.Emit(ctx, "placed", "green")
	}))
	fmt.Println("brewing", <-heard)
	// Output: brewing green
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
