// Package beside has its manifest in its folder.
package beside

import (
	"context"

	"example.test/shop/manifests/named"
	"example.test/shop/pay"
	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

func Bind(c *operation.Component) {
	operation.Transition(c, "declared", named.Charge)
	operation.Transition(c, "plain", named.Charge) // want undeclared does not declare "steps: true"
	operation.Transition(c, "ofAnotherComponent", named.Charge)
	operation.Effect(c, "effect", named.Charge)           // want undeclared only a transition
	operation.StatelessEffect(c, "direct", pay.Charge.Do) // want undeclared only a transition
}

type options struct {
	charges bool
	refund  *pay.Step
}

func handler(tags bool, o options) func(context.Context, *struct{}, string) (string, error) {
	return func(ctx context.Context, _ *struct{}, in string) (string, error) {
		if tags {
			pay.Tag.Do(ctx, in)
		}
		if o.charges {
			pay.Charge.Do(ctx, in)
		}
		if o.refund != nil {
			o.refund.Do(ctx, in)
		}
		return in, nil
	}
}

func Configured(c *operation.Component) {
	operation.Transition(c, "plain", handler(false, options{}))
	operation.Transition(c, "plain", handler(false, options{charges: true}))      // want undeclared step "charge"
	operation.Transition(c, "plain", handler(false, options{refund: pay.Refund})) // want undeclared step "refund"
}

func Composed(extra string) {
	m, _ := manifest.Parse([]byte("name: pots\n" + extra))
	operation.Transition(operation.NewComponent(nil, m, operation.Config{}), "plain", named.Charge)
}

func Once(ctx context.Context, box *inbox.Box) {
	inbox.Once(ctx, box, "place", chain.New(), func(ctx context.Context) (string, error) { // want undeclared inside a transaction
		return pay.Charge.Do(ctx, "")
	})
}
