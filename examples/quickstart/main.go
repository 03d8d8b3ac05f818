// Quickstart shows duplicates changing MongoDB once, and exits 0 only if they did.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	server, err := oncetest.StartMongo(ctx)
	if err != nil {
		return err
	}
	defer server.Stop()
	db := server.NewDatabase()

	var instances [2]*pots
	for i := range instances {
		if instances[i], err = startPots(ctx, db, i == 0); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, instances[i].Stop(ctx)) }()
	}
	charge := operation.Request{ID: chain.Of("customer-7", "order-1"), Entry: "green"}
	return errors.Join(
		showDuplicates(ctx, db, instances, charge),
		showChain(ctx, db, instances),
		showUnstamped(ctx, instances[0]),
		showRecord(ctx, db, charge.ID),
	)
}

func showDuplicates(ctx context.Context, db *mongo.Database, instances [2]*pots, request operation.Request) error {
	fmt.Println("One charge of 500, sent 100 times at once to two instances:")
	replies, errs := make([]Receipt, 100), make([]error, 100)
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() { replies[i], errs[i] = instances[i%2].charge.Call(ctx, request, Amount{Cents: 500}) })
	}
	calls.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	first := replies[0]
	same := slices.DeleteFunc(replies, func(reply Receipt) bool { return reply != first })
	return errors.Join(
		check(len(same) == 100 && first.Balance == 9500, "%d equal replies: %+v", len(same), first),
		checkStored(ctx, db, request.Entry, 9500),
	)
}

func showChain(ctx context.Context, db *mongo.Database, instances [2]*pots) error {
	fmt.Println("\nA refill of 300 that charges the till, fails, and is sent again:")
	request := operation.Request{ID: chain.New(), Entry: "black"}
	_, firstErr := instances[0].refill.Call(ctx, request, Amount{Cents: 300})
	receipt, err := instances[1].refill.Call(ctx, request, Amount{Cents: 300})
	return errors.Join(err,
		check(errors.Is(firstErr, errPowerCut), "first try: %v", firstErr),
		check(receipt.Balance == 10300, "second try: %+v", receipt),
		checkStored(ctx, db, "till", 9700),
		checkStored(ctx, db, "black", 10300),
	)
}

func showUnstamped(ctx context.Context, instance *pots) error {
	fmt.Println("\nA charge with no identity:")
	_, err := instance.charge.Call(ctx, operation.Request{Entry: "green"}, Amount{Cents: 500})
	return check(errors.Is(err, inbox.ErrUnstamped), "refused: %v", err)
}

func showRecord(ctx context.Context, db *mongo.Database, id chain.ID) error {
	record, err := db.Collection("tea_pots_inbox").FindOne(ctx, bson.M{"_id": id}).Raw()
	if err != nil {
		return err
	}
	text, err := bson.MarshalExtJSONIndent(record, false, false, "", "  ")
	fmt.Printf("\nThe first charge's record in tea_pots_inbox:\n%s\n", text)
	return err
}

// checkStored checks that a pot was written once, and holds the wanted balance.
func checkStored(ctx context.Context, db *mongo.Database, id string, want int64) error {
	var pot struct {
		Balance int64 `bson:"balance"`
		Version int64 `bson:"VERSION"`
	}
	if err := db.Collection("tea_pots").FindOne(ctx, bson.M{"_id": id}).Decode(&pot); err != nil {
		return err
	}
	return check(pot.Balance == want && pot.Version == 1, "%s: balance 10000 → %d in %d write", id, pot.Balance, pot.Version)
}

func check(held bool, format string, args ...any) error {
	line := fmt.Sprintf(format, args...)
	if !held {
		fmt.Println("  FAIL", line)
		return errors.New("did not hold: " + line)
	}
	fmt.Println("  ok  ", line)
	return nil
}
