// Tickets sells out one show from two instances, over collections that another
// program made and still writes to. It exits 0 only if every total is right.
//
// Start with shop.go, which has all the code that uses Oncebox.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/oncetest"
)

// seller is an instance of the service, written with Oncebox or by hand.
type seller interface {
	Sell(context.Context, Purchase) (Order, error)
	Close(context.Context) error
}

type opener func(context.Context, *mongo.Database) (seller, error)

func main() {
	if err := run(context.Background(), os.Stdout, 1000); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer, seats int) error {
	server, err := oncetest.StartMongo(ctx) // a service uses its own client
	if err != nil {
		return err
	}
	defer server.Stop()

	fmt.Fprintf(out, "%d buyers compete for the %d seats of one show, and send each purchase to two instances at once.\n", buyers, seats)
	fmt.Fprintln(out, "Meanwhile a plain writer tops their wallets up.\n\nWith Oncebox:")
	tracked, err := sellOut(ctx, out, server, seats, openShop)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "\nWith a hand-written transaction:")
	plain, err := sellOut(ctx, out, server, seats, openByHand)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "\nSeats sold a second: %.0f with Oncebox, %.0f by hand (%.1f×)\n", tracked, plain, tracked/plain)
	return nil
}

// sellOut holds a sale in a new database, checks it, and returns the seats sold a second.
func sellOut(ctx context.Context, out io.Writer, server *oncetest.Mongo, seats int, open opener) (rate float64, err error) {
	s, err := seed(ctx, server.NewDatabase(), seats)
	if err != nil {
		return 0, err
	}
	for i := range s.instances {
		// Each instance has a client of its own, as it would in a process of its own.
		var client *mongo.Client
		if client, err = mongo.Connect(options.Client().ApplyURI(server.URI)); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, client.Disconnect(ctx)) }()
		if s.instances[i], err = open(ctx, client.Database(s.db.Name())); err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, s.instances[i].Close(ctx)) }()
	}
	took, err := s.hold(ctx)
	if err != nil {
		return 0, err
	}
	return float64(seats) / took.Seconds(), s.check(ctx, out)
}
