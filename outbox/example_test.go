package outbox_test

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/outbox"
)

func ExampleEmit() {
	ctx := context.Background()
	server := must(oncetest.StartMongo(ctx))
	defer server.Stop()
	orders := server.NewDatabase().Collection("orders")
	box := must(inbox.Open(ctx, orders, inbox.Config{}))
	defer box.Close(ctx)

	for range 2 { // the second arrival emits nothing
		must(inbox.Once(ctx, box, "place", chain.Of("user", "key"), func(ctx context.Context) (string, error) {
			if _, err := orders.InsertOne(ctx, bson.M{"tea": "green"}); err != nil {
				return "", err
			}
			return "placed", outbox.Emit(ctx, "placed", map[string]string{"tea": "green"})
		}))
	}

	relay := must(outbox.NewRelay(box, outbox.PublisherFunc(func(_ context.Context, event outbox.Event) error {
		fmt.Println(event.Label, string(event.Payload))
		return nil
	}), outbox.Config{}))
	// A service calls relay.Start and relay.Stop instead.
	fmt.Println(relay.Pass(ctx))
	// Output:
	// orders.placed {"tea":"green"}
	// 1 <nil>
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
