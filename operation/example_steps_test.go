package operation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

// orders returns a component with one operation that may take steps. It has no database, and is never started.
func orders() (*operation.Component, *operation.Operation[int64, string]) {
	c := operation.NewComponent(nil, must(manifest.Parse([]byte(`
name: orders
entity: {properties: {}}
operations:
  place: {once: true, steps: true}
`))), operation.Config{})
	return c, operation.Transition(c, "place", func(context.Context, *Account, int64) (string, error) { return "placed", nil })
}

func send(context.Context, string, int64) (string, error) { return "done", nil }

func ExampleOperation_Path() {
	c, place := orders()
	charge := step.New("charge", step.Provider{Window: 24 * time.Hour}, send)
	mail := step.New("mail", step.Provider{}, send)
	place.Path(charge, mail)

	_, err := c.StepShapes() // Start reports it too
	fmt.Println(err)
	// Output:
	// operation "place": the step is not allowed here: step 2 (mail): mail takes no key and is not safe to repeat, so it must be its run's only changing step
}

func ExampleComponent_StepShapes() {
	c, place := orders()
	provider := step.Provider{Window: 24 * time.Hour}
	charge, ship, refund := step.New("charge", provider, send), step.New("ship", provider, send), step.New("refund", provider, send)
	place.Path(charge, ship).Path(charge, refund)

	// A build saves this JSON, for inbox-inspect to check the unfinished runs against.
	text := must(c.StepShapes())
	var shapes struct {
		Operations map[string]struct{ Paths [][]struct{ Name string } }
	}
	fmt.Println(json.Unmarshal(text, &shapes), shapes.Operations["place"].Paths)
	// Output: <nil> [[{charge} {ship}] [{charge} {refund}]]
}
