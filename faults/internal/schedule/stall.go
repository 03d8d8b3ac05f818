package schedule

import (
	"context"
	"time"

	"github.com/oncebox/oncebox/faults/internal/cluster"
)

const (
	// Promise is how soon every entry must be writable after a new primary or the loss of a service.
	Promise = 5 * time.Second
	// hopeless is where a measurement ends, long before the server would free the entries itself.
	hopeless = 4 * Promise

	controlInterval = 50 * time.Millisecond
	// briskControl is the most that a pause and a control write take on a machine that keeps up.
	briskControl = 200 * time.Millisecond
)

// Stall is how long the last entry stayed unwritable after a fault.
type Stall struct {
	After string
	Took  time.Duration
	// Charged leaves out the time in which MongoDB was slow to take a write that Oncebox has no part in.
	Charged time.Duration
	// Late are the entries that were still unwritten when Charged passed the promise.
	Late []string
	// Holders are the instances that then had a transaction open for over a second.
	Holders []string
}

// measureStall waits until each entry that was in use has been written again.
func (s *strike) measureStall(ctx context.Context, since time.Time) {
	stall, watch := Stall{After: s.name}, s.workload.Watch(ctx)
	defer s.workload.RestAfter(restAfter)()
	last := since
	for waiting := watch.Waiting(); len(waiting) > 0 && stall.Charged < hopeless && ctx.Err() == nil; waiting = watch.Waiting() {
		if stall.Charged > Promise && stall.Late == nil {
			stall.Late, stall.Holders = waiting, s.holders(ctx)
		}
		cluster.Sleep(ctx, controlInterval)
		if s.control(ctx) {
			stall.Charged += min(time.Since(last), briskControl)
		} else {
			stall.Charged = 0 // an election that nobody planned starts the promise anew
		}
		last = time.Now()
	}
	stall.Took = time.Since(since)
	s.Stalls = append(s.Stalls, stall)
}

func (s *strike) holders(ctx context.Context) (names []string) {
	open, _ := s.cluster.Transactions(ctx) // only a hint for whoever reads the violation
	for _, t := range open {
		if t.Transaction.TimeOpenMicros > time.Second.Microseconds() {
			names = append(names, t.AppName)
		}
	}
	return names
}

// control reports whether each set still has its primary, a majority behind it, and a route to it.
func (s *strike) control(ctx context.Context) bool {
	steady := true
	for _, set := range s.cluster.Sets {
		if cluster.Touch(ctx, set.Leader, len(set.Members)/2+1) != nil {
			steady = false
			_ = set.Elected(ctx, nil) // on an error, the next control write fails too
		}
	}
	return steady && s.cluster.Routed(ctx) == nil
}
