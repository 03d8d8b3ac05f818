package steprun

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

const (
	// leaseTerm is how long a dead runner keeps a record from others.
	leaseTerm  = 4 * time.Second
	renewEvery = time.Second
	// grace is how long a caller whose context has ended still waits for a write, which goes on regardless.
	grace = time.Second

	allSaved = math.MaxInt
)

// Run is one arrival's hold on a record, which may not have been written yet.
type Run struct {
	store *Store
	call  Request
	watch Watch

	// writing is held for the whole of a write, and taken before mu.
	writing sync.Mutex

	mu     sync.Mutex
	record *steprecord.Run
	vault  *steprecord.Vault
	halt   *halt
	// unsaved is the index of the first step that differs from the stored record.
	unsaved int
	// inputSealed is set once this arrival's input has replaced any other in the record.
	inputSealed, inputUnsaved bool
	// stored is set once the record may exist, and lost once it is known to be another's.
	stored, lost, ended bool
	renewed             time.Time
	renewal             *time.Timer
	// interrupt cancels the provider call under way.
	interrupt context.CancelFunc
}

func (s *Store) newRun(ctx context.Context, call Request, rec *steprecord.Run) *Run {
	watch, _ := ctx.Value(watchKey{}).(Watch)
	return &Run{store: s, call: call, watch: watch, record: rec, vault: s.Keys.Vault(rec), unsaved: allSaved}
}

func newRunner() int64 { return 1 + rand.Int64N(math.MaxInt64) }

// Creates is the id for the entry that the call makes. It is the same for the life of the record.
func (r *Run) Creates() string { return r.record.Creates }

// claim takes over the record as it was read. If the outcome is unknown, the lease simply runs out.
func (r *Run) claim(ctx context.Context) error {
	rec, began := r.record, time.Now()
	unchanged := rec.Unchanged()
	rec.State, rec.Reason, rec.Due, rec.Expires = steprecord.Running, "", time.Time{}, time.Time{}
	update := rec.Pass(newRunner(), r.store.service.Now().Add(leaseTerm))
	if err := r.store.service.Engine.Commit(ctx, store.Update(r.store.name, unchanged, update)); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored = true
	r.keepAlive(began)
	return nil
}

// save makes the steps durable and renews the lease. If it fails, the run is
// halted: nothing is sent on the strength of a write whose outcome is unknown.
func (r *Run) save() error { return r.saveIf(func() bool { return true }) }

// saveIf waits for any write under way, and then asks, under mu, whether another is needed.
func (r *Run) saveIf(needed func() bool) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	began := time.Now()
	writes, err := r.progress(needed)
	if writes == nil {
		return err
	}
	err = r.store.service.Engine.Commit(context.Background(), writes...)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		r.keepAlive(began)
		return nil
	case errors.Is(err, store.ErrMismatch):
		r.lost, r.halt = true, interrupted(ErrAgain)
		if r.interrupt != nil {
			r.interrupt()
		}
		return ErrAgain
	}
	return r.stop(interrupted(err))
}

func (r *Run) progress(needed func() bool) ([]store.Write, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lost || r.ended {
		return nil, ErrAgain
	}
	if !needed() {
		return nil, nil
	}
	if r.renewal != nil {
		r.renewal.Stop()
	}
	s, rec := r.store, r.record
	// Each write moves it, so that a claim made on an older read matches nothing.
	rec.Until = rec.Until.Add(time.Millisecond)
	if until := s.service.Now().Add(leaseTerm); until.After(rec.Until) {
		rec.Until = until
	}
	from, withInput, first := r.unsaved, r.inputUnsaved, !r.stored
	r.unsaved, r.inputUnsaved, r.stored = allSaved, false, true
	if first {
		// A duplicate may have made all its steps and committed since the inbox was read.
		return append(record.Absent(s.service.Namespace(record.Suffix), rec.ID), store.Insert(s.name, rec.Document())), nil
	}
	return []store.Write{store.Update(s.name, rec.Held(), rec.Progress(from, withInput))}, nil
}

// keepAlive notes a write that began at a time, and puts off the next renewal. It runs under mu.
func (r *Run) keepAlive(began time.Time) {
	switch r.renewed = began; {
	case r.ended:
	case r.renewal == nil:
		r.renewal = time.AfterFunc(renewEvery, func() { r.store.service.Tasks.Go(r.renew) })
	case r.unsaved != allSaved:
		r.renewal.Reset(shareWithin) // an answer came during the write
	default:
		r.renewal.Reset(renewEvery)
	}
}

// stop halts the run unless it is halted already, and returns why it is. It runs under mu.
func (r *Run) stop(h *halt) error {
	if r.halt == nil || r.halt.provisional && !h.provisional {
		r.halt = h
	}
	return r.halt.err
}

// await sees a write through whatever becomes of ctx, but keeps the caller only for the grace after it ends.
func (r *Run) await(ctx context.Context, write func() error) error {
	if ctx.Done() == nil {
		return write()
	}
	done := make(chan error, 1)
	r.store.service.Tasks.Go(func(context.Context) { done <- write() })
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(grace):
		return ctx.Err()
	}
}
