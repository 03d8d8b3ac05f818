package main

import (
	"context"

	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

// maxBalance is the largest whole number that every reader of JSON keeps exact.
const maxBalance = 1<<53 - 1

type account struct {
	ID      string `json:"id"`
	Version int64  `json:"VERSION"`
	Balance int64  `json:"balance"`
}

type amount struct {
	Cents int64 `json:"cents"`
}

type receipt struct {
	Balance int64 `json:"balance"`
}

func deposit(ctx context.Context, a *account, in amount) (receipt, error) {
	if a.Balance > maxBalance-in.Cents {
		return receipt{}, operation.Refuse("BALANCE_LIMIT")
	}
	a.Balance += in.Cents
	return a.moved(ctx, movement{Kind: kindDeposit, Cents: in.Cents})
}

func charge(ctx context.Context, a *account, in amount) (receipt, error) {
	if a.Balance < in.Cents {
		return receipt{}, operation.Refuse("INSUFFICIENT_FUNDS")
	}
	a.Balance -= in.Cents
	return a.moved(ctx, movement{Kind: kindCharge, Cents: in.Cents})
}

func refund(ctx context.Context, a *account, in reversal) (receipt, error) {
	a.Balance += in.Cents
	return a.moved(ctx, movement{Kind: kindReversal, Cents: in.Cents, Reverses: in.ID})
}

// moved emits the event for a change. It commits with the new balance, or not at all.
func (a *account) moved(ctx context.Context, m movement) (receipt, error) {
	m.Account, m.Sequence, m.Balance = a.ID, a.Version+1, a.Balance
	return receipt{a.Balance}, outbox.Emit(ctx, "moved", m)
}

func balance(_ context.Context, a *account, _ struct{}) (receipt, error) {
	if a.Version == 0 {
		return receipt{}, operation.ErrNotFound
	}
	return receipt{a.Balance}, nil
}
