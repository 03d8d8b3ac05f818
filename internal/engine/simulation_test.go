package engine

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/testkit/memstore"
)

var (
	seeds     = flag.Int("seeds", 2000, "how many seeds the simulation runs")
	firstSeed = flag.Int("seed", 0, "the simulation's first seed")
)

// A seed fixes the calls, the other writers and the rates of faults and delays.
// Goroutines that are ready at one moment may still run in any order.
func TestCallsAreSerializableAndEndUnderEveryFailure(t *testing.T) {
	var seen tally
	for seed := *firstSeed; seed < *firstSeed+*seeds && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			if err := newWorld(uint64(seed), &seen).run(); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		})
	}
	if *seeds < 1000 {
		return // a few seeds, run to study a failure, cannot reach everything
	}
	for _, event := range expectedEvents() {
		if seen.count(event) == 0 {
			t.Errorf("no seed reached: %s", event)
		}
	}
	t.Log(seen.counts)
}

// tally counts what happened, to show that the simulation reaches what it claims to.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) note(event string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[event]++
}

func (t *tally) count(event string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[event]
}

// Group and Retry make a tally an [Observer].
func (t *tally) Group(calls int, _ time.Duration) {
	if calls > 1 {
		t.note("a shared transaction")
	}
}

func (t *tally) Retry(what string) { t.note("a retry of a " + what) }

var errPermanent = errors.New("a failure that no retry mends")

// failures has every error that a store can report, by where it can.
func failures() map[memstore.Point][]error {
	return map[memstore.Point][]error{
		memstore.BeforeRead:   {store.ErrTemporary, errPermanent},
		memstore.AfterRead:    {store.ErrTemporary},
		memstore.BeforeBegin:  {store.ErrTemporary},
		memstore.BeforeLock:   {store.ErrTemporary, store.ErrWriteConflict, errPermanent},
		memstore.BeforeWrite:  {store.ErrTemporary, store.ErrWriteConflict, store.ErrTransactionGone, errPermanent},
		memstore.AfterWrite:   {store.ErrTemporary},
		memstore.BeforeCommit: {store.ErrTransactionGone, store.ErrOutcomeUnknown},
		memstore.AfterCommit:  {store.ErrOutcomeUnknown},
		memstore.ReadRules:    {store.ErrTemporary},
	}
}

func expectedEvents() []string {
	events := []string{
		"a shared transaction", "a retry of a handler", "a retry of a group", "a retry of a transaction", "a lock", "a failover",
		"a long transaction", "a dead process was ended", "an outage", "a commit", "a duplicate", "a refusal", "a checked refusal",
	}
	for _, err := range allowedErrors() {
		events = append(events, "a call ended with: "+err.Error())
	}
	for point, errs := range failures() {
		for _, err := range errs {
			events = append(events, fmt.Sprint(point, ": ", err))
		}
	}
	return events
}

// world is one seed's database, instances and history.
type world struct {
	seen     *tally
	db       *memstore.Database
	engines  []*Engine
	tasks    *store.Tasks
	failures map[memstore.Point][]error
	workload
	faultRate float64
	latency   time.Duration

	// clock orders the beginnings and ends of operations.
	clock atomic.Int64
	down  atomic.Bool

	mu      sync.Mutex
	random  *rand.Rand
	history history
	// dead has the transactions of processes that died, which stay open until an instance has been blocked for long.
	dead []store.Transaction
}

func newWorld(seed uint64, seen *tally) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{
		seen: seen, random: random, tasks: store.NewTasks(), failures: failures(), workload: newWorkload(random),
		faultRate: oneOf(random, 0, 0, 0.01, 0.08), latency: oneOf(random, 50*time.Microsecond, time.Millisecond, 8*time.Millisecond),
	}
	w.db = memstore.NewDatabase(w.rules())
	for range 1 + random.IntN(3) {
		w.engines = append(w.engines, New(memstore.Store{Database: w.db, At: w.inject, OnBlocked: w.endDead}, w.tasks, seen))
	}
	return w
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) pause(longest time.Duration) {
	w.mu.Lock()
	pause := time.Duration(w.random.Int64N(int64(longest) + 1))
	w.mu.Unlock()
	time.Sleep(pause)
}

// inject delays each command of an instance, and makes some fail.
func (w *world) inject(point memstore.Point) error {
	if w.pause(w.latency); point == memstore.BeforeLock {
		w.seen.note("a lock")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch possible := w.failures[point]; {
	case len(possible) == 0:
	case w.down.Load():
		return possible[0]
	case w.random.Float64() < w.faultRate:
		err := oneOf(w.random, possible...)
		w.seen.note(fmt.Sprint(point, ": ", err))
		return err
	}
	return nil
}

func (w *world) endDead(waited time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ; waited > 2*time.Second && len(w.dead) > 0; w.dead = w.dead[1:] {
		w.dead[0].Abort(context.Background(), nil)
		w.seen.note("a dead process was ended")
	}
}

func (w *world) run() error {
	w.fill()
	var actors sync.WaitGroup
	for _, a := range w.arrivals {
		actors.Go(func() {
			time.Sleep(a.after)
			w.arrive(w.engines[a.instance%len(w.engines)], a)
		})
	}
	for _, d := range w.disturbances {
		actors.Go(func() {
			time.Sleep(d.after)
			d.act(w)
		})
	}
	ended := make(chan struct{})
	go func() {
		actors.Wait()
		w.tasks.Close(context.Background())
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(2 * store.ContentionLimit):
		return errors.New("some calls or goroutines never ended")
	}
	time.Sleep(time.Second) // for the timers of turns and memory to stop
	for _, e := range w.engines {
		if err := e.checkIdle(); err != nil {
			return err
		}
	}
	return w.check()
}

func (e *Engine) checkIdle() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.entries)+len(e.locks.waiting)+len(e.locks.held)+e.queue.lanes.open != 0 || e.memory.reserved != 0 || e.memory.queued != 0 {
		return fmt.Errorf("an idle engine keeps %d entries, %d calls waiting for locks, %d reserved and %d queued bytes",
			len(e.entries), len(e.locks.waiting), e.memory.reserved, e.memory.queued)
	}
	return nil
}
