// Package schedule causes faults in an order drawn from a seed, and counts one only on evidence that it took effect.
package schedule

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/faults/internal/workload"
)

const (
	// maxMisses is how often a fault may leave no evidence before the run stops trying to fire it once.
	maxMisses = 10
	// calm is the mean time between faults.
	calm = 700 * time.Millisecond
	// restAfter is how long a recovery may take before the clients wait for it.
	restAfter = 4 * time.Second
)

// Fault is one kind of fault, and what came of it in a run.
type Fault struct {
	Name          string
	Fired, Missed int

	cause func(*strike, context.Context) (fired bool, err error)
}

// Schedule is the faults of one run.
type Schedule struct {
	Faults []*Fault
	Stalls []Stall

	cluster  *cluster.Cluster
	workload *workload.Workload
}

// strike is one occurrence of a fault. Its dice are its own, so that its luck does not change the order of the rest.
type strike struct {
	*Schedule
	*rand.Rand
	name string
}

// New returns the schedule for a cluster under a workload.
func New(c *cluster.Cluster, w *workload.Workload) *Schedule {
	s := &Schedule{cluster: c, workload: w, Faults: []*Fault{
		{Name: "primary killed", cause: (*strike).killPrimary},
		{Name: "primary frozen", cause: (*strike).freezePrimary},
		{Name: "primary stepped down", cause: (*strike).stepDown},
		{Name: "primary cut off and rolled back", cause: (*strike).rollBack},
		{Name: "service killed", cause: (*strike).killService},
		{Name: "service paused", cause: (*strike).pauseService},
		{Name: "service cut off", cause: (*strike).cutOffService},
		{Name: "service paused past a step's lease", cause: (*strike).pausePastLease},
		{Name: "broker restarted", cause: (*strike).restartBroker},
		{Name: "commit replies lost", cause: (*strike).loseCommitReplies},
		{Name: "commit in doubt across a failover", cause: (*strike).doubtAcrossFailover},
		{Name: "connections reset", cause: (*strike).resetConnections},
		{Name: "transient errors", cause: (*strike).transientErrors},
		{Name: "write-concern errors", cause: (*strike).writeConcernErrors},
		{Name: "cancelled before a commit", cause: (*strike).cancelBefore},
		{Name: "cancelled during a commit", cause: (*strike).cancelDuring},
	}}
	if c.Sharded {
		s.Faults = append(s.Faults,
			&Fault{Name: "entity chunk moved", cause: moveChunks(cluster.EntityCollections)},
			&Fault{Name: "inbox chunk moved", cause: moveChunks(cluster.InboxCollections)})
	}
	return s
}

// Keep drops the faults whose names do not match.
func (s *Schedule) Keep(names *regexp.Regexp) error {
	s.Faults = slices.DeleteFunc(s.Faults, func(f *Fault) bool { return !names.MatchString(f.Name) })
	if len(s.Faults) == 0 {
		return fmt.Errorf("no fault's name matches %q", names)
	}
	return nil
}

// Run causes every fault in each round, one at a time. Once the time is up it goes on with those that have yet to fire.
func (s *Schedule) Run(ctx context.Context, seed uint64, duration time.Duration, progress io.Writer) error {
	dice := rand.New(rand.NewPCG(seed, 1))
	due := func(f *Fault) bool { return s.workload.Elapsed() < duration || f.Fired == 0 && f.Missed < maxMisses }
	for slices.ContainsFunc(s.Faults, due) {
		for _, i := range dice.Perm(len(s.Faults)) {
			fault := s.Faults[i]
			strike := &strike{s, rand.New(rand.NewPCG(seed, dice.Uint64())), fault.Name}
			if !due(fault) {
				continue
			}
			if err := strike.run(ctx, fault, progress); err != nil {
				return fmt.Errorf("%s: %w", fault.Name, err)
			}
		}
	}
	return s.recover(ctx)
}

func (s *strike) run(ctx context.Context, fault *Fault, progress io.Writer) error {
	if err := s.recover(ctx); err != nil {
		return err
	}
	cluster.Sleep(ctx, s.around(calm))
	began, stalls := s.workload.Elapsed(), len(s.Stalls)
	fired, err := fault.cause(s, ctx)
	if err != nil {
		return err
	}
	note := ""
	if fired {
		fault.Fired++
	} else {
		fault.Missed++
		note = ", which left no evidence"
	}
	for _, stall := range s.Stalls[stalls:] {
		note += fmt.Sprintf(", stall %.1fs (%.1fs charged)", stall.Took.Seconds(), stall.Charged.Seconds())
	}
	fmt.Fprintf(progress, "%6.1fs to %6.1fs %8d calls  %s%s\n", began.Seconds(), s.workload.Elapsed().Seconds(), s.workload.Count(), fault.Name, note)
	return ctx.Err()
}

// recover waits until no fault is left. A service that died by itself ends the run.
func (s *Schedule) recover(ctx context.Context) error {
	for _, instance := range s.cluster.Instances {
		if !instance.Alive() {
			return fmt.Errorf("%s crashed: %w", instance.Name(), instance.Process().Wait())
		}
	}
	// On a slow machine, a member may never catch up under load.
	defer s.workload.RestAfter(restAfter)()
	for _, set := range s.cluster.Sets {
		if err := set.Whole(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (s *strike) around(mean time.Duration) time.Duration {
	return mean/2 + time.Duration(s.Int64N(int64(mean)))
}

func pick[T any](s *strike, among []T) T { return among[s.IntN(len(among))] }

func moveChunks(collections []string) func(*strike, context.Context) (bool, error) {
	return func(s *strike, ctx context.Context) (fired bool, err error) {
		for _, name := range collections {
			moved, err := s.cluster.MoveChunk(ctx, name, s.Int())
			if fired = fired || moved; err != nil {
				return false, err
			}
		}
		return fired, nil
	}
}
