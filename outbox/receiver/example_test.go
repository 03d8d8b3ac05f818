package receiver_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
)

func ExamplePublisher() {
	ctx := context.Background()
	server := must(oncetest.StartMongo(ctx))
	defer server.Stop()
	db := server.NewDatabase()

	type Sale struct {
		Tea  string `json:"tea"`
		Cups int    `json:"cups"`
	}
	till := operation.NewComponent(db, must(manifest.Parse([]byte(`{namespace: tea, name: till}`))), operation.Config{})
	sell := operation.StatelessEffect(till, "sell", func(ctx context.Context, sale Sale) (struct{}, error) {
		return struct{}{}, outbox.Emit(ctx, "sold", sale)
	})

	type Total struct {
		Cups int `json:"cups"`
	}
	totals := operation.NewComponent(db, must(manifest.Parse([]byte(`
namespace: tea
name: totals
entity: {associated: true, properties: {cups: {type: integer}}}
operations:
  count: {once: true, concurrency: retry}
receivers:
  tea.till.sold: count
`))), operation.Config{})
	operation.Transition(totals, "count", func(_ context.Context, total *Total, sale Sale) (struct{}, error) {
		total.Cups += sale.Cups
		return struct{}{}, nil
	})
	observe := operation.Default[struct{}, Total](totals, "observe")
	set := must(receiver.New(totals, receiver.Config{Entries: map[string]receiver.EntryFunc{"tea.till.sold": receiver.EntryIn("tea")}}))
	must(0, errors.Join(till.Start(ctx), totals.Start(ctx)))
	defer func() { must(0, till.Stop(ctx)) }()
	defer func() { must(0, totals.Stop(ctx)) }()

	must(sell.Call(ctx, operation.Request{}, Sale{"green", 2}))
	must(sell.Call(ctx, operation.Request{}, Sale{"green", 3}))
	must(must(outbox.NewRelay(till, receiver.Publisher(set), outbox.Config{})).Pass(ctx))
	fmt.Println(observe.Call(ctx, operation.Request{Entry: "green"}, struct{}{}))
	// Output: {5} <nil>
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
