package oncetest

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
)

// Crashes runs a test, and then runs it again for each boundary of each step
// that it sent, with a crash there. The test makes its calls with ctx, and sets
// up its database and fakes afresh each time.
//
// In a crash the run forgets all that it has not written, and the call is
// delivered again. The test sees only the second delivery's result, so one whose
// handler is deterministic passes unchanged.
//
// An unkeyed step is spared the two crashes that would rightly park its run.
func Crashes(t *testing.T, test func(t *testing.T, ctx context.Context)) {
	t.Helper()
	var mu sync.Mutex
	var boundaries []steprun.Boundary
	note := func(b steprun.Boundary) bool {
		mu.Lock()
		defer mu.Unlock()
		parks := b.Kind == steprecord.Unkeyed && (b.Moment == steprun.BeforeSend || b.Moment == steprun.AfterSend)
		if !parks && !slices.Contains(boundaries, b) {
			boundaries = append(boundaries, b)
		}
		return false
	}
	// The outer Run waits even for a test that calls Parallel.
	if !t.Run("first", func(t *testing.T) {
		t.Run("no crash", func(t *testing.T) { test(t, steprun.WithWatch(t.Context(), note)) })
	}) {
		return
	}
	for _, at := range boundaries {
		t.Run(fmt.Sprintf("crash at %s %s", steprecord.Label(at.Place-1, at.Step), at.Moment), func(t *testing.T) {
			var crashed atomic.Bool
			test(t, steprun.WithWatch(t.Context(), func(b steprun.Boundary) bool { return b == at && !crashed.Swap(true) }))
			if !crashed.Load() {
				t.Error("this run of the test never got there; set up its database and its fakes inside the test")
			}
		})
	}
}
