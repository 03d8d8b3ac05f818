package paths

import (
	"context"

	"example.test/shop/pay"
	"github.com/oncebox/oncebox/operation"
)

// Each level calls the next eight times, so validate makes millions of calls.
func validate(n int) int { return v1(v1(v1(v1(v1(v1(v1(v1(n)))))))) }
func v1(n int) int       { return v2(v2(v2(v2(v2(v2(v2(v2(n)))))))) }
func v2(n int) int       { return v3(v3(v3(v3(v3(v3(v3(v3(n)))))))) }
func v3(n int) int       { return v4(v4(v4(v4(v4(v4(v4(v4(n)))))))) }
func v4(n int) int       { return v5(v5(v5(v5(v5(v5(v5(v5(n)))))))) }
func v5(n int) int       { return v6(v6(v6(v6(v6(v6(v6(v6(n)))))))) }
func v6(n int) int       { return v7(v7(v7(v7(v7(v7(v7(v7(n)))))))) }
func v7(n int) int       { return n + 1 }

func maybe(ctx context.Context, wanted func() bool) error {
	if !wanted() {
		return nil
	}
	_, err := pay.Charge.Do(ctx, "")
	return err
}

func BindLarge(c *operation.Component, f func() bool) {
	operation.Transition(c, "muchOtherCode", func(ctx context.Context, a *Account, _ In) (string, error) {
		if validate(a.Cents) == 0 {
			return "", nil
		}
		pay.Charge.Do(ctx, "")
		return pay.Text.Do(ctx, "") // want unkeyed
	})
	operation.Transition(c, "manyPaths", func(ctx context.Context, _ *Account, _ In) (string, error) {
		maybe(ctx, f)
		maybe(ctx, f)
		maybe(ctx, f)
		maybe(ctx, f)
		maybe(ctx, f)
		maybe(ctx, f)
		maybe(ctx, f)
		maybe(ctx, f)
		return pay.Refund.Do(ctx, "") // want too_many
	})
}
