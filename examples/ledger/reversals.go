package main

import (
	"context"

	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

// reversal has the id of its charge's line. The key keeps one request from
// counting twice; this id keeps two requests from undoing one charge twice.
type reversal struct {
	ID      string `json:"id"`
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

func (l *ledger) grantReversal(ctx context.Context, r *reversal, _ struct{}) (reversal, error) {
	if r.Cents != 0 {
		return reversal{}, operation.Refuse("ALREADY_REVERSED")
	}
	charged, err := l.readLine.Call(ctx, operation.Request{Entry: r.ID}, struct{}{})
	if err != nil {
		return reversal{}, err
	}
	if charged.Kind != kindCharge {
		return reversal{}, operation.Refuse("NOT_A_CHARGE")
	}
	r.Account, r.Cents = charged.Account, charged.Cents
	return *r, outbox.Emit(ctx, "granted", r)
}
