package service

import (
	"context"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

var errInsufficient = operation.Refuse("INSUFFICIENT_FUNDS")

type account struct {
	history.State
	Moves []history.Move `json:"moves,omitempty"`
}

// input is an order as handlers see it.
type input struct {
	Call  int   `json:"call"`
	Cents int64 `json:"cents"`
	Mark  int64 `json:"mark"`
	Emits bool  `json:"emits"`
	// Others are the entries that a chain goes on to.
	Others []string `json:"others,omitempty"`
}

func inputOf(order history.Order) input {
	return input{Call: order.Number, Cents: order.Cents, Mark: order.Mark(), Emits: order.Emits()}
}

type relabelling struct {
	Label *int64 `json:"label"`
}

type accounts struct {
	*operation.Component
	replying map[history.Kind]*operation.Operation[input, history.Reply]
	label    *operation.Operation[input, history.State]
}

func bindAccounts(c *operation.Component, p *payments) *accounts {
	a := &accounts{Component: c, label: operation.Assignment(c, "label", label)}
	a.replying = map[history.Kind]*operation.Operation[input, history.Reply]{
		history.Add:       operation.Transition(c, "add", add),
		history.AddOrLose: operation.Transition(c, "addOrLose", add),
		history.Open:      operation.Transition(c, "open", add),
		history.Chain:     operation.Transition(c, "chain", a.chain),
		history.Transfer:  operation.TransitionOfEntries(c, "transfer", transfer),
		history.Steps:     operation.Transition(c, "pay", p.pay),
		history.Unkeyed:   operation.Transition(c, "payUnkeyed", p.payUnkeyed),
		history.Observe:   operation.Observation(c, "look", observe),
	}
	return a
}

// credit changes a state, and returns it as it will be once committed.
func credit(state *history.State, cents, mark int64) history.State {
	state.Balance, state.Sum = state.Balance+cents, state.Sum+mark
	after := *state
	after.Version++
	return after
}

func add(ctx context.Context, a *account, in input) (history.Reply, error) {
	dawdle(ctx)
	if a.Balance+in.Cents < 0 {
		return refuse(ctx, a.State)
	}
	if in.Emits {
		if err := outbox.Emit(ctx, "changed", history.Move{Call: in.Call, Version: a.Version + 1}); err != nil {
			return history.Reply{}, err
		}
	}
	return answer(ctx, credit(&a.State, in.Cents, in.Mark))
}

func transfer(ctx context.Context, pair []*account, in input) (history.Reply, error) {
	from, to := pair[0], pair[1]
	if from.Balance < in.Cents {
		return refuse(ctx, from.State, to.State)
	}
	for _, a := range pair {
		a.Moves = append(a.Moves, history.Move{Call: in.Call, Version: a.Writes() + 1})
	}
	return answer(ctx, credit(&from.State, -in.Cents, in.Mark), credit(&to.State, in.Cents, in.Mark))
}

// chain makes its calls in another order on each run, and leaves their identities to be derived.
func (s *accounts) chain(ctx context.Context, a *account, in input) (history.Reply, error) {
	states := make([]history.State, 1+len(in.Others))
	var calls errgroup.Group
	for _, i := range rand.Perm(len(in.Others)) {
		calls.Go(func() error {
			reply, err := s.replying[history.Add].Call(unwatched(ctx), operation.Request{Entry: in.Others[i]}, in)
			copy(states[1+i:], reply.States)
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		return history.Reply{}, err
	}
	states[0] = credit(&a.State, in.Cents, in.Mark)
	return answer(ctx, states...)
}

func label(ctx context.Context, set *relabelling, in input) (*history.State, error) {
	set.Label = new(int64(in.Call))
	aboutToCommit(ctx)
	return nil, nil
}

func observe(_ context.Context, a *account, _ input) (history.Reply, error) {
	return history.Reply{States: []history.State{a.State}}, nil
}
