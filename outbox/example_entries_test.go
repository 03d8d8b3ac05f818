package outbox_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

func ExampleEmitFor() {
	ctx := context.Background()
	server := must(oncetest.StartMongo(ctx))
	defer server.Stop()
	pots := operation.NewComponent(server.NewDatabase(), must(manifest.Parse([]byte(`
namespace: tea
name: pots
entity: {associated: true, properties: {cups: {type: integer}}}
`))), operation.Config{})
	type Pot struct {
		ID   string `json:"id"`
		Cups int    `json:"cups"`
	}
	pour := operation.TransitionOfEntries(pots, "pour", func(ctx context.Context, pair []*Pot, cups int) (struct{}, error) {
		from, to := pair[0], pair[1]
		from.Cups, to.Cups = from.Cups-cups, to.Cups+cups
		// Each event keeps its place among those of its own pot.
		return struct{}{}, errors.Join(outbox.EmitFor(ctx, from.ID, "drained", cups), outbox.EmitFor(ctx, to.ID, "filled", cups))
	})
	if err := pots.Start(ctx); err != nil {
		panic(err)
	}
	defer func() { _ = pots.Stop(ctx) }()
	must(pour.Call(ctx, operation.Request{Entries: []string{"green", "black"}}, 2))

	must(must(outbox.NewRelay(pots, outbox.PublisherFunc(func(_ context.Context, event outbox.Event) error {
		fmt.Println(event.Label, event.Entry, event.Version)
		return nil
	}), outbox.Config{})).Pass(ctx))
	// Unordered output:
	// tea.pots.drained green 1
	// tea.pots.filled black 1
}
