// Command subscription starts a subscription in three steps at a fake payment
// provider, which loses one answer on the way. It starts its own MongoDB.
//
// With -shapes it prints instead what an operator checks a deploy against.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"log"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func main() {
	run := demonstrate
	flag.BoolFunc("shapes", "print the build's step shapes", func(string) error { run = printShapes; return nil })
	flag.Parse()
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func demonstrate(ctx context.Context) (err error) {
	server, err := oncetest.StartMongo(ctx)
	if err != nil {
		return err
	}
	defer server.Stop()
	provider := startFakePayments()
	defer provider.Close()

	// A real service loads its key from wherever it keeps secrets: every instance needs the same.
	key := make([]byte, 32)
	_, _ = rand.Read(key) // it never fails
	a, err := newAccounts(server.NewDatabase(), newPayments(provider.URL), operation.Config{Steps: step.Config{Keys: [][]byte{key}}})
	if err != nil {
		return err
	}
	if err := a.Start(ctx); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Stop(ctx)) }()

	provider.cards.Next(oncetest.Lost)
	request := operation.Request{ID: chain.Of("account-1", "signup-1"), Entry: "account-1"}
	for _, try := range []string{"first try", "retry", "duplicate"} {
		account, err := a.subscribe.Call(ctx, request, Signup{Email: "tea@example.com", Card: "token_visa", Plan: "monthly"})
		switch {
		case errors.Is(err, step.ErrInDoubt):
			fmt.Printf("%s: %v\n", try, err)
		case err != nil:
			return err
		default:
			fmt.Printf("%s: %s, account version %d\n", try, account.Subscription, account.Version)
		}
	}
	fmt.Printf("customers:     %d sent, %d made\n", len(provider.customers.Keys()), len(provider.customers.Effects()))
	fmt.Printf("cards:         %d sent, %d made\n", len(provider.cards.Keys()), len(provider.cards.Effects()))
	fmt.Printf("subscriptions: %d sent, %d made\n", len(provider.subscriptions.Keys()), len(provider.subscriptions.Effects()))
	return nil
}

func printShapes(context.Context) error {
	a, err := newAccounts(nil, newPayments(""), operation.Config{})
	if err != nil {
		return err
	}
	shapes, err := a.StepShapes()
	if err == nil {
		fmt.Println(string(shapes))
	}
	return err
}
