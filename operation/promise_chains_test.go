package operation_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func TestPromiseChainsHold(t *testing.T) {
	t.Parallel()
	child := func(entry string) operation.Request { return operation.Request{Entry: entry} }

	t.Run("a rerun makes the same calls, in any order", func(t *testing.T) {
		db := oncetest.Database(t)
		p, request, errCrash := startPots(t, db), on("parent"), errors.New("crash")
		targets := []string{"a", "b", "c", "d"}
		fanOut := func(ending error) Add {
			return Add{Cents: 1, Then: func(ctx context.Context, _ *Pot) error {
				var calls sync.WaitGroup
				for _, target := range targets {
					calls.Go(func() {
						for want := range int64(2) {
							if got, err := p.add.Call(ctx, child(target), Add{Cents: 1}); err != nil || got.ID != target || got.Balance != want+1 {
								t.Errorf("call %d to %s: %+v, %v", want, target, got, err)
							}
						}
					})
				}
				calls.Wait()
				return ending
			}}
		}
		_, err := p.addOrLose.Call(t.Context(), request, fanOut(errCrash))
		is(t, err, errCrash)
		slices.Reverse(targets)
		must(p.addOrLose.Call(t.Context(), request, fanOut(nil)))
		for _, target := range targets {
			equal(t, target, balance(t, db, target), 2)
		}
	})

	t.Run("a retried transition cannot reach a once operation", func(t *testing.T) {
		db := oncetest.Database(t)
		p := startPots(t, db)
		reach := func(ctx context.Context, _ *Pot) error {
			_, err := p.addOrLose.Call(ctx, on("b"), Add{Cents: 1})
			return err
		}
		_, err := p.add.Call(t.Context(), on("a"), Add{Then: reach})
		is(t, err, operation.ErrUnrepeatable)
		equal(t, "runs", p.runs.Load(), 1)
		through := func(then func(context.Context, *Pot) error) Add {
			return Add{Then: func(ctx context.Context, _ *Pot) error {
				_, err := p.addUnguarded.Call(ctx, child("c"), Add{Cents: 1, Then: then})
				return err
			}}
		}
		_, err = p.add.Call(t.Context(), on("a"), through(reach))
		is(t, err, operation.ErrUnrepeatable)
		must(p.add.Call(t.Context(), on("a"), through(nil)))
	})

	t.Run("the calls of an unstamped call are unstamped", func(t *testing.T) {
		db := oncetest.Database(t)
		p, c := startPots(t, db), component(t, nil, "name: front")
		relay := operation.StatelessEffect(c, "relay", func(ctx context.Context, in Add) (Pot, error) { return p.add.Call(ctx, child("a"), in) })
		start(t, c)
		_, err := relay.Call(t.Context(), operation.Request{}, Add{Cents: 1})
		is(t, err, inbox.ErrUnstamped)
		for range 2 {
			equal(t, "balance", must(relay.Call(t.Context(), operation.Request{ID: "stamped"}, Add{Cents: 1})).Balance, 1)
		}
	})

	t.Run("a loop ends with an error that shows it", func(t *testing.T) {
		p := startPots(t, oncetest.Database(t))
		var again Add
		again.Then = func(ctx context.Context, _ *Pot) error {
			_, err := p.addOrLose.Call(ctx, child("a"), again)
			return err
		}
		_, err := p.addOrLose.Call(t.Context(), on("a"), again)
		is(t, err, chain.ErrLoop)
		mentions(t, err, "tea.pots.addOrLose → tea.pots.addOrLose")
		equal(t, "runs", p.runs.Load(), chain.MaxHops)
	})

	t.Run("transfers in both directions do not deadlock", func(t *testing.T) {
		db := oncetest.Database(t)
		p := startPots(t, db)
		var inside sync.WaitGroup
		inside.Add(2)
		for _, r := range together(2, func(i int) (Pot, error) {
			return p.addOrLose.Call(t.Context(), on(fmt.Sprint(i)), Add{Then: func(ctx context.Context, _ *Pot) error {
				inside.Done()
				inside.Wait()
				_, err := p.add.Call(ctx, child(fmt.Sprint(1-i)), Add{Cents: 1})
				return err
			}})
		}) {
			if r.err != nil {
				is(t, r.err, operation.ErrConflict)
			}
		}
		equal(t, "credits", balance(t, db, "0")+balance(t, db, "1"), 2)
	})
}
