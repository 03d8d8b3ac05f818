package chain_test

import (
	"fmt"

	"github.com/oncebox/oncebox/chain"
)

func ExampleOf() {
	fmt.Println(chain.Of("customer-7", "order-1"))
	fmt.Printf("%q\n", chain.Of("user-7", ""))
	// Output:
	// ca20d5f38ac950a7b215a242ac826599
	// ""
}

func ExampleOfRequest() {
	// The _id of the inbox record that an anonymous POST /orders/ with this Idempotency-Key leaves.
	fmt.Println(chain.OfRequest("", "3f1c8a2e", "POST", "/orders/"))
	// Output: d5453f95ee2956b39bcadba6e79d42d2
}
