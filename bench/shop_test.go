package main

import (
	"context"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

var tinyShop = workload{kind: purchases, callers: 4, entries: 1, instances: 2}

func TestBothSidesOfAPurchasePassTheCheck(t *testing.T) {
	t.Parallel()
	rows := []row{{name: "shop", work: tinyShop, sides: []side{tracked.measured(untilAnswered), tightPurchase.measured(untilAnswered)}}}
	table, err := execute(t, rows, "-rounds", "1", "-for", "10ms")
	if err != nil {
		t.Fatal(err)
	}
	contains(t, table, tracked.name, tightPurchase.name)
}

func TestRunFailsWhenAPurchaseIsStoredWrongly(t *testing.T) {
	t.Parallel()
	spoiled := func(name, collection string, update bson.M) row {
		return row{name: name, work: tinyShop, sides: []side{spoiledAfterRound(tightPurchase, func(ctx context.Context, db *mongo.Database) error {
			_, err := db.Collection(collection).UpdateOne(ctx, bson.M{}, update)
			return err
		})}}
	}
	_, err := execute(t, []row{
		spoiled("seats", showsCollection, bson.M{"$inc": bson.M{"seats": 1}}),
		spoiled("added field", walletsCollection, bson.M{"$set": bson.M{"VERSION": 1}}),
		spoiled("seat", ordersCollection, bson.M{"$inc": bson.M{"seat": -1}}),
		spoiled("payer", ordersCollection, bson.M{"$set": bson.M{"wallet": objectID(walletCount)}}),
	}, "-rounds", "1", "-for", "10ms")
	if err == nil {
		t.Fatal("the run passed")
	}
	contains(t, err.Error(),
		"seats failed: tight, round 1: "+showsCollection+" has {",
		"added field failed: tight, round 1: "+walletsCollection+" has {",
		"seat failed: tight, round 1: no order has seat",
		"payer failed: tight, round 1: wallet ")
}
