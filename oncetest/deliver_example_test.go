package oncetest_test

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/oncebox/oncebox/oncetest"
)

func ExampleDelivery_Check() {
	var charges atomic.Int64
	unguarded := oncetest.Delivery[string]{
		Call:    func(context.Context) (string, error) { charges.Add(1); return "paid", nil },
		Effects: func() int { return int(charges.Load()) },
	}
	fmt.Println(unguarded.Check(context.Background()))
	// Output: delivered concurrently, the call has taken effect 8 times
}
