package workload

import (
	"context"
	"errors"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/faults/internal/service"
)

const (
	// settlers is how many doubts are settled at a time.
	settlers = 64
	// drainLimit is how long the journal may stand still before its missing events count as lost.
	drainLimit = time.Minute
)

var errUnsettled = errors.New("every retry failed")

// Finish stops the clients, settles each doubt by a retry under the same identity, and gathers the evidence.
func (w *Workload) Finish(ctx context.Context) (_ *history.History, err error) {
	w.stop()
	w.running.Wait()
	var retries errgroup.Group
	retries.SetLimit(settlers)
	for _, call := range w.calls {
		// A chain or a run of steps that failed may have come part of the way.
		unsettled := call.Doubted() || call.Kind == history.Chain || call.Kind.HasSteps()
		if unsettled && call.Kind.Remembered() && call.Acknowledgement() == nil {
			retries.Go(func() error { return w.insist(ctx, call) })
		}
	}
	if err := retries.Wait(); err != nil {
		return nil, err
	}
	h := &history.History{Calls: w.calls}
	if err := w.drain(ctx, h); err != nil {
		return nil, err
	}
	if h.Stored, err = w.cluster.Stored(ctx, service.Accounts, service.Purses); err != nil {
		return nil, err
	}
	wallets, err := w.cluster.StoredWallets(ctx)
	maps.Copy(h.Stored, wallets)
	h.Sendings = w.cluster.Provider.Seen()
	return h, err
}

// drain reads the journal once it has as many events as were emitted, or has stopped growing.
func (w *Workload) drain(ctx context.Context, h *history.History) (err error) {
	emitted := 0
	for _, call := range h.Calls {
		if call.Emits() && call.Acknowledgement() != nil {
			emitted++
		}
	}
	for grew := time.Now(); h.Applied() < emitted && time.Since(grew) < drainLimit && cluster.Sleep(ctx, time.Second); {
		before := h.Applied()
		if h.Journal, err = w.cluster.Stored(ctx, service.Journal); err != nil {
			return err
		}
		if h.Applied() > before {
			grew = time.Now()
		}
	}
	return ctx.Err()
}
