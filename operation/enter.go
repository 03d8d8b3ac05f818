package operation

import (
	"context"

	"github.com/oncebox/oncebox/internal/guard"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/manifest"
)

// inside keys the contexts of the calls that a gate has let in.
type inside struct{ gate *guard.Gate }

// enter passes the component's gate. While that closes, it lets in only what the
// component's own running calls need: steady traffic from others would never let it end.
func (b *binding) enter(ctx context.Context) (context.Context, error) {
	nested := ctx.Value(inside{&b.gate}) != nil
	if err := b.gate.Enter(nested); err != nil {
		return ctx, err
	}
	if kind := b.declared.Type; kind != manifest.Observation && kind != manifest.Computation {
		lineage.Acting(ctx)
	}
	if nested {
		return ctx, nil
	}
	return context.WithValue(ctx, inside{&b.gate}, true), nil
}
