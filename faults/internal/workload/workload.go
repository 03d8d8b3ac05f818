// Package workload makes calls as impatient clients do, and writes down what each was told.
package workload

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/faults/internal/service"
)

// Workload is the clients of one run.
type Workload struct {
	// These count the arrivals that a cancellation ended before, and during, their commit.
	CancelledBefore, CancelledDuring atomic.Int64
	// Impatient makes far more callers cancel.
	Impatient atomic.Bool

	cluster *cluster.Cluster
	began   time.Time
	// silent is until when to avoid each instance, after it left an arrival unanswered.
	silent   []atomic.Int64
	restFrom atomic.Int64
	stop     context.CancelFunc
	running  sync.WaitGroup

	mu    sync.Mutex
	calls []*history.Call
	// flying counts each call's arrivals that have no answer yet.
	flying map[*history.Call]int
	watch  *Watch
	// usual is a moving average of the time to an answer.
	usual time.Duration
}

// Start sets the clients going, with so many extra ones whose calls seldom conflict.
func Start(ctx context.Context, c *cluster.Cluster, seed uint64, extra int) *Workload {
	w := &Workload{cluster: c, began: time.Now(), silent: make([]atomic.Int64, len(c.Instances)), flying: map[*history.Call]int{}}
	ctx, w.stop = context.WithCancel(ctx)
	seeds, clients := rand.New(rand.NewPCG(seed, 0)), 0
	for _, crowd := range crowds(extra) {
		for range crowd.clients {
			client := &client{w, crowd, strconv.Itoa(clients), rand.New(rand.NewPCG(seed, seeds.Uint64()))}
			w.running.Go(func() { client.run(ctx) })
			clients++
		}
	}
	return w
}

// Elapsed is the run's clock.
func (w *Workload) Elapsed() time.Duration { return time.Since(w.began) }

// Count is how many calls have been made.
func (w *Workload) Count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.calls)
}

func (w *Workload) latency() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.usual
}

// RestAfter keeps clients from making new calls from a while hence until resume.
func (w *Workload) RestAfter(delay time.Duration) (resume func()) {
	w.restFrom.Store(int64(w.Elapsed() + delay))
	return func() { w.restFrom.Store(0) }
}

func (w *Workload) resting() bool {
	from := time.Duration(w.restFrom.Load())
	return from > 0 && w.Elapsed() > from
}

func (w *Workload) enter(order history.Order) *history.Call {
	w.mu.Lock()
	defer w.mu.Unlock()
	order.Number = len(w.calls)
	call := &history.Call{Order: order}
	w.calls = append(w.calls, call)
	return call
}

// arrive sends a call once, and records the answer.
func (w *Workload) arrive(call *history.Call, send func() history.Result) history.Outcome {
	w.mu.Lock()
	w.flying[call]++
	w.mu.Unlock()
	arrival := history.Arrival{Began: w.Elapsed()}
	arrival.Result = send()
	arrival.Ended = w.Elapsed()

	if arrival.Cancelled && arrival.Outcome == history.Unknown {
		w.CancelledDuring.Add(1)
	} else if arrival.Cancelled {
		w.CancelledBefore.Add(1)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flying[call]--; w.flying[call] == 0 {
		delete(w.flying, call)
	}
	call.Arrivals = append(call.Arrivals, arrival)
	if arrival.Outcome == history.Answered {
		w.usual += (arrival.Ended - arrival.Began - w.usual) / 256
	}
	w.watch.note(call, arrival)
	return arrival.Outcome
}

// Resend sends a call again through the prober, and does not wait for the answer.
func (w *Workload) Resend(ctx context.Context, number int) {
	w.mu.Lock()
	call := w.calls[number]
	w.mu.Unlock()
	w.running.Go(func() { _ = w.insist(ctx, call) }) // Finish tries again, and reports
}

// insist sends a call through the prober until it is answered or refused.
func (w *Workload) insist(ctx context.Context, call *history.Call) error {
	return cluster.Await(ctx, "an answer to "+call.String(), func(context.Context) error {
		outcome := w.arrive(call, func() history.Result { return w.cluster.Prober.Send(service.Request{Order: call.Order}) })
		if !conclusive(outcome) {
			return errUnsettled
		}
		return nil
	})
}
