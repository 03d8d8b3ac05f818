package inbox_test

import (
	"context"
	"fmt"
	"log"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

func ExampleTrack() {
	type Show struct {
		ID    bson.ObjectID `bson:"_id"`
		Seats int           `bson:"seats"`
	}
	ctx := context.Background()
	server, err := oncetest.StartMongo(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer server.Stop()
	collection := server.NewDatabase().Collection("shows")
	stored, err := collection.InsertOne(ctx, bson.M{"seats": 3, "venue": "The Globe"})
	if err != nil {
		log.Fatal(err)
	}

	box, err := inbox.Open(ctx, collection, inbox.Config{})
	if err != nil {
		log.Fatal(err)
	}
	shows, err := inbox.Track[Show](ctx, box, collection)
	if err != nil {
		log.Fatal(err)
	}
	for _, key := range []string{"first", "first", "second"} {
		left, err := inbox.Once(ctx, box, "book", chain.Of("user-7", key), func(ctx context.Context) (int, error) {
			show, err := shows.Get(ctx, stored.InsertedID)
			if err != nil {
				return 0, err
			}
			if show.Seats < 2 {
				return 0, inbox.Refuse("SOLD_OUT")
			}
			show.Seats -= 2
			return show.Seats, nil
		})
		fmt.Println(key, left, err)
	}
	// Output:
	// first 1 <nil>
	// first 1 <nil>
	// second 0 refused: SOLD_OUT
}
