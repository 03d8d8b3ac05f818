package workload

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/faults/internal/history"
)

// probeAfter lets the calls under way go first. Most entries are free, and a probe would only get in their way.
const probeAfter = 500 * time.Millisecond

// ownSample bounds the clients' own accounts in a watch. They are committed, and so freed, in large groups.
const ownSample = 50

// Watch waits for entries to be written again.
type Watch struct {
	workload *Workload
	since    time.Duration
	waiting  map[string]bool
}

// Watch follows the entries that have a call under way, and so may be held by a
// transaction. It sends a probe to each, but any call's new write shows that an entry is free.
func (w *Workload) Watch(ctx context.Context) *Watch {
	watch := &Watch{workload: w, since: w.Elapsed(), waiting: map[string]bool{}}
	w.mu.Lock()
	own := 0
	for call := range w.flying {
		for _, entry := range call.Entries {
			if strings.HasPrefix(entry, ownPrefix) {
				if own++; own > ownSample {
					continue
				}
			}
			watch.waiting[entry] = true
		}
	}
	w.watch = watch
	w.mu.Unlock()
	for _, entry := range watch.Waiting() {
		w.running.Go(func() {
			cluster.Sleep(ctx, probeAfter)
			// A probe that is replayed was written, but perhaps not by an arrival that the watch saw.
			for slices.Contains(watch.Waiting(), entry) && w.insist(ctx, w.enter(probe(entry))) == nil {
			}
		})
	}
	return watch
}

// Waiting returns the entries that have not been written since the watch began.
func (w *Watch) Waiting() []string {
	w.workload.mu.Lock()
	defer w.workload.mu.Unlock()
	return slices.Collect(maps.Keys(w.waiting))
}

// note runs under the workload's lock.
func (w *Watch) note(call *history.Call, arrival history.Arrival) {
	if w == nil || arrival.Outcome != history.Answered || arrival.Began < w.since || call.Kind == history.Chain || call.Kind.Outside() {
		return
	}
	for place, entry := range call.Entries {
		if call.Changes(place) {
			delete(w.waiting, entry)
		}
	}
}
