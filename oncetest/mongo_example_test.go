package oncetest_test

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/oncetest"
)

func ExampleStartMongo() {
	ctx := context.Background()
	server, err := oncetest.StartMongo(ctx)
	if err != nil {
		panic(err)
	}
	defer server.Stop()

	pots := server.NewDatabase().Collection("pots")
	if _, err := pots.InsertOne(ctx, bson.M{"tea": "green"}); err != nil {
		panic(err)
	}
	fmt.Println(pots.CountDocuments(ctx, bson.M{}))
	// Output: 1 <nil>
}
