package inbox_test

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

func ExampleOnce() {
	ctx := context.Background()
	server, err := oncetest.StartMongo(ctx)
	if err != nil {
		panic(err)
	}
	defer server.Stop()
	orders := server.NewDatabase().Collection("orders")

	box, err := inbox.Open(ctx, orders, inbox.Config{})
	if err != nil {
		panic(err)
	}
	for _, tea := range []string{"sencha", "assam"} {
		fmt.Println(inbox.Once(ctx, box, "place", chain.Of("user-7", "key-1"), func(ctx context.Context) (string, error) {
			_, err := orders.InsertOne(ctx, bson.M{"tea": tea})
			return "ordered " + tea, err
		}))
	}
	fmt.Println(orders.CountDocuments(ctx, bson.D{}))
	// Output:
	// ordered sencha <nil>
	// ordered sencha <nil>
	// 1 <nil>
}
