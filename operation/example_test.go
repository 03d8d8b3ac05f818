package operation_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

type Account struct {
	ID      string `json:"id"`
	Owner   string `json:"owner"`
	Balance int64  `json:"balance"`
}

// accounts returns a component on a new server, and what stops both.
func accounts() (*operation.Component, func()) {
	server := must(oncetest.StartMongo(context.Background()))
	c := operation.NewComponent(server.NewDatabase(), must(manifest.Parse([]byte(`
name: accounts
entity:
  associated: true
  properties:
    owner: {type: string}
    balance: {type: integer}
  blank: {balance: 100}
operations:
  charge: {once: true, concurrency: retry, errors: [INSUFFICIENT_FUNDS]}
  rename: {once: true}
`))), operation.Config{})
	return c, func() { _ = c.Stop(context.Background()); server.Stop() }
}

func ExampleTransition() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	charge := operation.Transition(c, "charge", func(_ context.Context, account *Account, cents int64) (int64, error) {
		if account.Balance < cents {
			return 0, operation.Refuse("INSUFFICIENT_FUNDS")
		}
		account.Balance -= cents
		return account.Balance, nil
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	request := operation.Request{ID: chain.New(), Entry: "a"}
	fmt.Println(charge.Call(ctx, request, 60))
	fmt.Println(charge.Call(ctx, request, 60)) // the same call
	_, err := charge.Call(ctx, operation.Request{ID: chain.New(), Entry: "a"}, 60)
	fmt.Println(errors.Is(err, operation.Refuse("INSUFFICIENT_FUNDS")))
	// Output:
	// 40 <nil>
	// 40 <nil>
	// true
}

func ExampleAssignment() {
	type Changes struct {
		Owner *string `json:"owner"`
	}
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	ensure := operation.Default[struct{}, Account](c, "ensure")
	rename := operation.Assignment(c, "rename", func(_ context.Context, set *Changes, owner string) (*Account, error) {
		set.Owner = &owner
		return nil, nil // no output, so the reply is the new state
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	fmt.Println(ensure.Call(ctx, operation.Request{Entry: "a"}, struct{}{}))
	fmt.Println(rename.Call(ctx, operation.Request{ID: chain.New(), Entry: "a"}, "treasury"))
	// Output:
	// {a  100} <nil>
	// {a treasury 100} <nil>
}

func ExampleTransitionOfEntries() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	move := operation.TransitionOfEntries(c, "move", func(_ context.Context, pair []*Account, cents int64) (struct{}, error) {
		pair[0].Balance -= cents
		pair[1].Balance += cents
		return struct{}{}, nil
	})
	balances := operation.ObservationOfEntries(c, "balances", func(_ context.Context, all []*Account, _ struct{}) (each []int64, _ error) {
		for _, account := range all {
			each = append(each, account.Balance)
		}
		return each, nil
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	must(move.Call(ctx, operation.Request{Entries: []string{"a", "b"}}, 30))
	fmt.Println(balances.Call(ctx, operation.Request{Limit: 10}, struct{}{}))
	// Output: [70 130] <nil>
}

func ExampleEffect() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	format := operation.Computation(c, "format", func(_ context.Context, cents int64) (string, error) {
		return fmt.Sprintf("%d.%02d", cents/100, cents%100), nil
	})
	greet := operation.Effect(c, "greet", func(ctx context.Context, account *Account, _ struct{}) (string, error) {
		amount, err := format.Call(ctx, operation.Request{}, account.Balance)
		return account.Owner + " has " + amount, err
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	for _, owner := range []string{"treasury", "payroll"} {
		fmt.Println(greet.Call(ctx, operation.Request{Entry: "a", Initial: map[string]string{"owner": owner}}, struct{}{}))
	}
	// Output:
	// treasury has 1.00 <nil>
	// treasury has 1.00 <nil>
}
