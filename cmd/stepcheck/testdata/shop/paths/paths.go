// Package paths has handlers whose steps depend on the path taken.
package paths

import (
	"context"
	"errors"
	"log"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.test/shop/pay"
	"example.test/shop/util"
	"github.com/oncebox/oncebox/operation"
)

type (
	Account struct{ Cents int }
	In      struct {
		Kind  string
		Fast  bool
		Items []string
	}
)

func Bind(c *operation.Component) {
	operation.Transition(c, "eight", eight)
	operation.Transition(c, "nine", nine)
	operation.Transition(c, "branches", branches)
	operation.Transition(c, "longBranch", longBranch)
	operation.Transition(c, "exclusive", exclusive)
	operation.Transition(c, "unkeyedLast", unkeyedLast)
	operation.Transition(c, "unkeyedWithReads", unkeyedWithReads)
	operation.Transition(c, "large", large)
	operation.Transition(c, "largeAlone", largeAlone)
	operation.Transition(c, "loops", loops)
	operation.Transition(c, "leavesLoops", leavesLoops)
	operation.Transition(c, "jumps", jumps)
	operation.Transition(c, "recurses", recurses)
	operation.Transition(c, "defers", defers)
	operation.Transition(c, "spawns", spawns)
	operation.Transition(c, "waits", waits)
	operation.Transition(c, "callbacks", callbacks)
}

func four(ctx context.Context) error {
	if _, err := pay.Charge.Do(ctx, "1"); err != nil {
		return err
	}
	if _, err := pay.Charge.Do(ctx, "2"); err != nil {
		return err
	}
	if _, err := pay.Tag.Do(ctx, "3"); err != nil {
		return err
	}
	_, err := pay.Charge.Do(ctx, "4")
	return err
}

func eight(ctx context.Context, _ *Account, _ In) (string, error) {
	if err := errors.Join(four(ctx), four(ctx)); err != nil {
		return "", err
	}
	return pay.Balance.Do(ctx, "")
}

func nine(ctx context.Context, _ *Account, _ In) (string, error) {
	if err := errors.Join(four(ctx), four(ctx)); err != nil {
		return "", err
	}
	return pay.Refund.Do(ctx, "") // want too_many operation "nine" makes more than 8 changing steps on one path, and step "refund"
}

func branches(ctx context.Context, _ *Account, in In) (string, error) {
	if in.Fast {
		return pay.Text.Do(ctx, "")
	}
	switch in.Kind {
	case "a":
		four(ctx)
	case "b":
		four(ctx)
	case "c":
		pay.Text.Do(ctx, "")
		log.Fatal("stop")
	default:
		four(ctx)
	}
	return "", four(ctx)
}

func longBranch(ctx context.Context, _ *Account, in In) (string, error) {
	four(ctx)
	switch in.Kind {
	case "a":
		pay.Charge.Do(ctx, "")
		fallthrough
	case "b":
		pay.Charge.Do(ctx, "")
	}
	pay.Charge.Do(ctx, "")
	pay.Charge.Do(ctx, "")
	return pay.Charge.Do(ctx, "") // want too_many
}

func notify(ctx context.Context, urgent bool) (sent bool) {
	if urgent {
		pay.Text.Do(ctx, "")
	}
	return urgent
}

func exclusive(ctx context.Context, _ *Account, in In) (string, error) {
	notify(ctx, false)
	if notify(ctx, in.Fast) {
		return "", nil
	}
	if in.Kind == "sms" {
		pay.Text.Do(ctx, "")
	}
	if in.Kind == "mail" {
		pay.Charge.Do(ctx, "")
	}
	if in.Kind != "sms" {
		pay.Charge.Do(ctx, "")
	}
	return "", nil
}

func unkeyedLast(ctx context.Context, _ *Account, _ In) (string, error) {
	if _, err := pay.Charge.Do(ctx, ""); err != nil {
		return "", err
	}
	return pay.Text.Do(ctx, "") // want unkeyed which also makes step "charge"
}

func unkeyedWithReads(ctx context.Context, _ *Account, _ In) (string, error) {
	pay.Balance.Do(ctx, "")
	pay.Text.Do(ctx, "")
	return pay.Balance.Do(ctx, "")
}

func large(ctx context.Context, _ *Account, _ In) (string, error) {
	pay.Report.Do(ctx, "")
	pay.Export.Do(ctx, "") // want large_output
	pay.Charge.Do(ctx, "")
	return pay.Report.Do(ctx, "") // want large_output
}

func largeAlone(ctx context.Context, _ *Account, _ In) (string, error) { return pay.Export.Do(ctx, "") }

func charge(ctx context.Context, item string) error {
	_, err := pay.Charge.Do(ctx, item) // want in_loop
	return err
}

func loops(ctx context.Context, _ *Account, in In) (string, error) {
	for _, item := range in.Items {
		if err := charge(ctx, item); err != nil {
			return "", err
		}
	}
	for range 3 {
		if _, err := pay.Refund.Do(ctx, ""); err == nil { // want in_loop
			break
		}
	}
	for item := range slices.Values(in.Items) {
		if _, err := pay.Tag.Do(ctx, item); err != nil { // want in_loop
			return "", err
		}
	}
	return "", nil
}

func leavesLoops(ctx context.Context, _ *Account, in In) (string, error) {
	for _, item := range in.Items {
		if item == "x" {
			return pay.Text.Do(ctx, item)
		}
	}
	for item := range slices.Values(in.Items) {
		for other := range slices.Values(in.Items) {
			if item == other {
				return pay.Text.Do(ctx, item)
			}
		}
	}
	charged := false
	for range in.Items {
		if !charged {
			pay.Charge.Do(ctx, "")
			charged = true
		}
	}
	for range slices.Values(in.Items) {
		pay.Charge.Do(ctx, "")
		break
	}
	return pay.Charge.Do(ctx, "")
}

func jumps(ctx context.Context, a *Account, in In) (string, error) {
	if in.Fast {
		pay.Text.Do(ctx, "")
		goto done
	}
again:
	pay.Charge.Do(ctx, "") // want in_loop
	if a.Cents--; a.Cents > 0 {
		goto again
	}
done:
	return "", nil
}

func even(ctx context.Context, items []string) {
	if len(items) > 0 {
		odd(ctx, items[1:])
		pay.Refund.Do(ctx, items[0]) // want in_loop
	}
}

func odd(ctx context.Context, items []string) { even(ctx, items) }

func last(ctx context.Context, items []string) (string, error) {
	if len(items) > 1 {
		return last(ctx, items[1:])
	}
	return pay.Charge.Do(ctx, items[0])
}

func recurses(ctx context.Context, _ *Account, in In) (string, error) {
	even(ctx, in.Items)
	return last(ctx, in.Items)
}

func defers(ctx context.Context, _ *Account, in In) (_ string, err error) {
	if in.Fast {
		defer pay.Text.Do(ctx, "") // want unkeyed
		return pay.Charge.Do(ctx, "")
	}
	for _, item := range in.Items {
		defer func() { pay.Tag.Do(ctx, item) }() // want in_loop
	}
	return "", nil
}

func background(ctx context.Context) { pay.Tag.Do(ctx, "") } // want in_goroutine

func spawns(ctx context.Context, _ *Account, _ In) (string, error) {
	go background(ctx)
	go pay.Charge.Do(ctx, "") // want in_goroutine
	var wg sync.WaitGroup
	wg.Go(func() { pay.Charge.Do(ctx, "") }) // want in_goroutine
	wg.Wait()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		_, err := pay.Refund.Do(ctx, "") // want in_goroutine
		return err
	})
	return "", group.Wait()
}

var Other *operation.Operation[In, string]

func waits(ctx context.Context, _ *Account, in In) (string, error) {
	var wg sync.WaitGroup
	for range in.Items {
		wg.Go(func() { Other.Call(ctx, operation.Request{}, in) })
	}
	wg.Wait()
	return pay.Text.Do(ctx, "")
}

func callbacks(ctx context.Context, _ *Account, in In) (string, error) {
	util.Timed(func() {
		util.Timed(func() { pay.Charge.Do(ctx, "") })
		pay.Charge.Do(ctx, "")
	})
	util.Each(in.Items, func(item string) { pay.Tag.Do(ctx, item) }) // want in_loop
	return "", nil
}
