package tracked_test

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
)

// traffic is callers that loop on some accounts, and what each of them was told.
type traffic struct {
	t         *testing.T
	stop      func()
	committed atomic.Int64

	mu sync.Mutex
	// expectation is nil while another program's write is under way, when either outcome is right.
	expectation *expectation
}

// expectation is the outcome that is due to each call that begins and ends while it holds.
type expectation struct {
	err error
	met int
}

func startTraffic(t *testing.T, call teller, callers int, change edit, ids ...string) *traffic {
	tr := &traffic{t: t}
	tr.stop = keepBusy(t, callers, func(int) error {
		tr.mu.Lock()
		due := tr.expectation
		tr.mu.Unlock()
		_, err := call(change, ids...)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if err == nil {
			tr.committed.Add(1)
		}
		if due != nil && due == tr.expectation {
			if due.met++; !errors.Is(err, due.err) {
				return fmt.Errorf("a call that began after the other program's write got %v, not %v", err, due.err) //nolint:errorlint // either may be nil
			}
		} else if err != nil && !errors.Is(err, errRefused) && !isMissing(err) {
			return err
		}
		return nil
	})
	return tr
}

// expect waits until many calls have begun and ended, and requires the given outcome of each.
func (tr *traffic) expect(err error) {
	tr.t.Helper()
	due := &expectation{err: err}
	tr.mu.Lock()
	tr.expectation = due
	tr.mu.Unlock()
	await(tr.t, "calls to end", func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		if due.met >= 30 {
			tr.expectation = nil
		}
		return tr.expectation == nil
	})
}
