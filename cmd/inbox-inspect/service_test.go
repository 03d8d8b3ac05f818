package main_test

import (
	"context"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

const potsManifest = `
namespace: tea
name: pots
entity:
  associated: true
  properties: {balance: {type: integer}}
operations:
  charge: {once: 86400, concurrency: retry}
`

type pot struct {
	Balance int64 `json:"balance"`
}

func (w *world) service(ts *testscript.TestScript, args []string) {
	ctx := context.Background()
	pots := operation.NewComponent(w.db, must(manifest.Parse([]byte(potsManifest))), operation.Config{})
	charge := operation.Transition(pots, "charge", func(_ context.Context, p *pot, cents int64) (pot, error) {
		p.Balance += cents
		return *p, nil
	})
	ts.Check(pots.Start(ctx))
	must(charge.Call(ctx, operation.Request{ID: chain.ID(args[1]), Entry: "pot-1"}, 500))
	ts.Check(pots.Stop(ctx))
}
