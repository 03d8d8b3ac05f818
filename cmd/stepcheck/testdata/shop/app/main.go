package main

import (
	"context"
	"log"

	"example.test/shop/library"
	"example.test/shop/manifests/named"
	"example.test/shop/pay"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

func main() {
	m, err := manifest.Load("deploy/app.yaml")
	if err != nil {
		log.Fatal(err)
	}
	c := operation.NewComponent(nil, m, operation.Config{})
	library.Bind(c)
	named.Bind(c, "declared")
	named.Bind(c, "plain") // want undeclared at named/named.go:

	operation.Transition(c, "keyed", library.NewService(pay.Charge, pay.Refund).Handle)
	operation.Transition(c, "unkeyed", library.NewService(pay.Charge, pay.Text).Handle) // want unkeyed at library/library.go:
	operation.Transition(c, "across", func(ctx context.Context, a *library.Account, n int) (string, error) {
		for range n {
			library.Refund(ctx) // want in_loop at deep/deep.go:
		}
		return "", nil
	})
	operation.Transition(c, "late", func(ctx context.Context, a *library.Account, n int) (string, error) {
		return "", library.ChargeAndCheck(ctx, a) // want late_failure
	})
}
