package operation_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/operation"
)

func ExampleEffectOnEntries() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	total := operation.EffectOnEntries(c, "total", func(_ context.Context, all []*Account, _ struct{}) (cents int64, _ error) {
		for _, account := range all {
			cents += account.Balance
		}
		return cents, nil
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	fmt.Println(total.Call(ctx, operation.Request{Entries: []string{"a", "b"}}, struct{}{}))
	// Only c is missing, so only it starts from Initial.
	fmt.Println(total.Call(ctx, operation.Request{Entries: []string{"a", "c"}, Initial: map[string]int{"balance": 5}}, struct{}{}))
	// Output:
	// 200 <nil>
	// 105 <nil>
}

func ExampleStatelessEffect() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	charge := operation.Transition(c, "charge", func(_ context.Context, account *Account, cents int64) (int64, error) {
		account.Balance -= cents
		return account.Balance, nil
	})
	split := operation.StatelessEffect(c, "split", func(ctx context.Context, cents int64) ([]int64, error) {
		// With no ID of their own, these calls derive theirs from the effect's.
		a, errA := charge.Call(ctx, operation.Request{Entry: "a"}, cents/2)
		b, errB := charge.Call(ctx, operation.Request{Entry: "b"}, cents-cents/2)
		return []int64{a, b}, errors.Join(errA, errB)
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	request := operation.Request{ID: chain.New()}
	fmt.Println(split.Call(ctx, request, 25))
	fmt.Println(split.Call(ctx, request, 25)) // the effect runs again, and its calls are replayed
	// Output:
	// [88 87] <nil>
	// [88 87] <nil>
}

func ExampleDefault() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	ensure, observe := operation.Default[struct{}, Account](c, "ensure"), operation.Default[struct{}, Account](c, "observe")
	terminate := operation.Default[struct{}, struct{}](c, "terminate")
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	a := operation.Request{Entry: "a"}
	fmt.Println(must(ensure.Call(ctx, a, struct{}{})).Balance)
	must(terminate.Call(ctx, a, struct{}{}))
	_, err := observe.Call(ctx, a, struct{}{})
	fmt.Println(errors.Is(err, operation.ErrNotFound))
	// Output:
	// 100
	// true
}

func ExampleOperation_Do() {
	ctx := context.Background()
	c, stop := accounts()
	defer stop()
	charge := operation.Transition(c, "charge", func(_ context.Context, account *Account, cents int64) (int64, error) {
		account.Balance -= cents
		return account.Balance, nil
	})
	if err := c.Start(ctx); err != nil {
		panic(err)
	}

	request := operation.Request{ID: chain.New(), Entry: "a", CompareInput: true}
	for _, cents := range []int64{60, 60, 70} {
		reply, err := charge.Do(ctx, request, cents)
		fmt.Println(reply.Output, reply.Replayed, errors.Is(err, inbox.ErrInputChanged))
	}
	// Output:
	// 40 false false
	// 40 true false
	// 0 false true
}
