// Package named binds under a name, and to a component, that only its caller knows.
package named

import (
	"context"

	"example.test/shop/pay"
	"github.com/oncebox/oncebox/operation"
)

func Charge(ctx context.Context, _ *struct{}, in string) (string, error) {
	return pay.Charge.Do(ctx, in)
}

func Bind(c *operation.Component, name string) { operation.Transition(c, name, Charge) }
