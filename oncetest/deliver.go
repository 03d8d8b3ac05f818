package oncetest

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"testing"
)

// copies is how many deliveries arrive at once.
const copies = 8

// Delivery is a call that must take effect once, however it arrives.
type Delivery[Out any] struct {
	// Call makes the call with ctx, under the same identity each time. To test
	// several instances, let it take them in turn.
	Call func(ctx context.Context) (Out, error)
	// Effects counts how often the call has taken effect.
	Effects func() int
	// Meanwhile, if set, moves the state on before the late delivery.
	Meanwhile func()
}

// Deliver makes a call several times at once, then again, then late. It fails
// the test unless every delivery gets the same reply and there is one effect.
//
// If the call makes steps, all this is repeated under [Crashes], so setUp must
// start afresh each time.
func Deliver[Out any](t *testing.T, setUp func(t *testing.T) Delivery[Out]) {
	t.Helper()
	Crashes(t, func(t *testing.T, ctx context.Context) {
		if err := setUp(t).Check(ctx); err != nil {
			t.Fatal(err)
		}
	})
}

// Check makes the deliveries of [Deliver] once, with no crashes, and returns what went wrong.
func (d Delivery[Out]) Check(ctx context.Context) error {
	if n := d.Effects(); n != 0 {
		return fmt.Errorf("there are %d effects before any delivery", n)
	}
	var replies [copies]Out
	var errs [copies]error
	var calls sync.WaitGroup
	for i := range copies {
		calls.Go(func() { replies[i], errs[i] = d.Call(ctx) })
	}
	calls.Wait()

	judge := func(how string, reply Out, err error) error {
		switch n := d.Effects(); {
		case err != nil:
			return fmt.Errorf("delivered %s, the call failed: %w", how, err)
		case n != 1:
			return fmt.Errorf("delivered %s, the call has taken effect %d times", how, n)
		case !reflect.DeepEqual(reply, replies[0]):
			return fmt.Errorf("delivered %s, the call was answered %+v, and also %+v", how, reply, replies[0])
		}
		return nil
	}
	for i := range copies {
		if err := judge("concurrently", replies[i], errs[i]); err != nil {
			return err
		}
	}
	reply, err := d.Call(ctx)
	if err := judge("again", reply, err); err != nil {
		return err
	}
	if d.Meanwhile != nil {
		d.Meanwhile()
	}
	reply, err = d.Call(ctx)
	return judge("late", reply, err)
}
