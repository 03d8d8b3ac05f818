package operation_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

func ExampleDiscard() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	charge := operation.Transition(c, "charge", func(ctx context.Context, account *Account, cents int64) (string, error) {
		if account.Balance -= cents; account.Balance < 0 {
			operation.Discard(ctx)
			return fmt.Sprint("short by ", -account.Balance), nil
		}
		return "paid", nil
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	request := operation.Request{ID: chain.New(), Entry: "a"}
	fmt.Println(charge.Call(ctx, request, 150))
	fmt.Println(charge.Call(ctx, request, 100)) // the first was neither stored nor remembered
	// Output:
	// short by 50 <nil>
	// paid <nil>
}

func ExampleObservation() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	open := operation.Default[struct{}, Account](c, "ensure")
	covers := operation.Observation(c, "covers", func(_ context.Context, account *Account, cents int64) (bool, error) {
		return account.Balance >= cents, nil
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	must(open.Call(ctx, operation.Request{Entry: "a"}, struct{}{}))
	fmt.Println(covers.Call(ctx, operation.Request{Entry: "a"}, 60))
	// Output: true <nil>
}

func ExampleForward() {
	ctx := context.Background()
	c := operation.NewComponent(nil, must(manifest.Parse([]byte(`
name: prices
operations:
  double:
    input: {type: integer}
  doubleSmall:
    forward: double
    input: {type: integer, maximum: 10}
`))), operation.Config{})
	double := operation.Computation(c, "double", func(_ context.Context, n int) (int, error) { return 2 * n, nil })
	small := operation.Forward(double, "doubleSmall")
	if err := c.Start(ctx); err != nil {
		panic(err)
	}
	defer func() { _ = c.Stop(ctx) }()

	fmt.Println(small.Call(ctx, operation.Request{}, 4))
	_, err := small.Call(ctx, operation.Request{}, 40) // it keeps its own schema
	fmt.Println(errors.Is(err, operation.ErrInvalid))
	// Output:
	// 8 <nil>
	// true
}
