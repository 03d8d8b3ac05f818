package tracked_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// together makes n calls at once, and returns their errors.
func together(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}

func allSucceed(t testing.TB, errs []error) {
	t.Helper()
	for i, err := range errs {
		require.NoError(t, err, "call %d", i)
	}
}

// succeeded counts the calls with no error, and requires that the others have the given one.
func succeeded(t testing.TB, errs []error, otherwise error) (n int) {
	t.Helper()
	for _, err := range errs {
		if err == nil {
			n++
		} else {
			require.ErrorIs(t, err, otherwise)
		}
	}
	return n
}

// meeting returns a function with which each of n calls waits for the others. Reruns pass straight through.
func meeting(n int) func(ctx context.Context, call int) {
	var mu sync.Mutex
	arrived, complete := map[int]bool{}, make(chan struct{})
	return func(ctx context.Context, call int) {
		mu.Lock()
		if !arrived[call] {
			if arrived[call] = true; len(arrived) == n {
				close(complete)
			}
		}
		mu.Unlock()
		select {
		case <-complete:
		case <-ctx.Done():
		}
	}
}

// keepBusy calls work in a loop on n goroutines. The function that it returns stops them, and fails the test if any work failed.
func keepBusy(t testing.TB, n int, work func(worker int) error) (stop func()) {
	stopped, results := make(chan struct{}), make(chan []error, 1)
	go func() {
		results <- together(n, func(worker int) error {
			for {
				select {
				case <-stopped:
					return nil
				default:
				}
				if err := work(worker); err != nil {
					t.Errorf("worker %d: %v", worker, err)
					return err
				}
			}
		})
	}()
	wait := sync.OnceValue(func() []error { close(stopped); return <-results })
	return func() { allSucceed(t, wait()) }
}

// await waits for the progress of [keepBusy]'s workers.
func await(t testing.TB, what string, reached func() bool) {
	t.Helper()
	require.Eventually(t, func() bool { return t.Failed() || reached() }, patience, time.Millisecond, "waited in vain for %s", what)
	if t.Failed() {
		t.FailNow()
	}
}
