package main

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	olderMongo = "7.0.34"
	peakMemory = "peak resident MiB"
)

// extraRows are other deployments and sizes.
func extraRows() []row {
	elsewhere := func(name, title string, on deployment) row {
		return row{name: "extra/" + name, title: "64 callers, " + title, on: on, sides: []side{oncebox, tight}}
	}
	small := oncebox.varied("oncebox-small", func(w *workload) { w.entries, w.records = 0, 0 })

	return []row{
		{
			name: "extra/crowd", title: "10,000 callers",
			work:    workload{callers: 10_000},
			sides:   []side{oncebox.measured(roundWithMemory)},
			targets: []target{{figure: peakMemory, relation: under, bound: 300}},
		},
		{
			name: "extra/storm", title: "2,000 callers, each call sent to all of 3 instances",
			work:  workload{callers: 2000, instances: 3, everywhere: true},
			sides: []side{oncebox},
		},
		{
			name: "extra/rivals", title: "2,000 callers, 3 instances",
			work:  workload{callers: 2000, instances: 3},
			sides: []side{oncebox},
		},
		telemetryRow(),
		{
			name: "extra/large", title: "64 callers, 64 KiB entities and replies",
			work:  workload{entries: 1000, padding: 64 << 10},
			sides: []side{oncebox, tight},
		},
		{
			name: "extra/million", title: "64 callers, a million entries and records",
			work:    workload{entries: 1_000_000, records: 1_000_000, kept: true},
			sides:   []side{oncebox, small},
			targets: []target{faster(0.75, small)},
		},
		elsewhere("delay", "2 ms of added round trip", deployment{roundTrip: 2 * time.Millisecond}),
		elsewhere("members", "a three-member set", deployment{members: 3}),
		elsewhere("sharded", "two shards, hashed on _id", deployment{sharded: true}),
		elsewhere("mongodb7", "MongoDB 7.0", deployment{version: olderMongo}),
	}
}

// roundWithMemory also samples the resident memory of this whole process, the callers' stacks included.
func roundWithMemory(ctx context.Context, s *stage) (figures, error) {
	debug.FreeOSMemory() // what earlier rounds left is not this one's
	var peak uint64
	watching, stop := context.WithCancel(ctx)
	var watcher errgroup.Group
	watcher.Go(func() error {
		for pause(watching, 10*time.Millisecond) == nil {
			memory, err := self().MemoryInfo()
			if err != nil {
				return err
			}
			peak = max(peak, memory.RSS)
		}
		return nil
	})
	// Each of so many callers waits about a second, so a round of the usual length would see few of them twice.
	f, err := s.load(ctx, func(ctx context.Context) error { return pause(ctx, 4*s.length) })
	stop()
	if err := errors.Join(err, watcher.Wait()); err != nil {
		return nil, err
	}
	f[peakMemory] = float64(peak) / mebibyte
	return f, nil
}
