package steprun

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

// Scope is one execution of a handler, or of a step's function.
type Scope struct {
	run     *Run
	serving *lineage.Invocation
	// leaving gives up the entry's turn, and waits until the state that the handler saw is durable.
	leaving func(context.Context) error
	// place is that of the step whose function this is, and zero for a handler.
	place int
	ids   atomic.Int64

	// The rest is guarded by the run's mu.
	made         []*Step
	busy, closed bool
}

type scopeKey struct{}

// ScopeOf returns the scope of the call that ctx serves, or nil. The calls which that one makes have their own, or none.
func ScopeOf(ctx context.Context) *Scope {
	if s, _ := ctx.Value(scopeKey{}).(*Scope); s != nil && s.serving == lineage.Serving(ctx) {
		return s
	}
	return nil
}

// Serve calls a handler with the run's steps at its disposal, from the first.
// ctx carries the call being served and its run, which gets the record's deletion.
func (r *Run) Serve(ctx context.Context, handler func(context.Context) error) error {
	s := &Scope{run: r, serving: lineage.Serving(ctx)}
	run, err := call.RunOf(ctx)
	if err == nil {
		err = errors.Join(run.AddPart(r.deletion), s.begin())
	}
	if err != nil {
		return err
	}
	if s.leaving = s.serving.Leaving; s.leaving == nil {
		s.leaving = func(context.Context) error { return nil }
	}
	s.serving.Leaving = func(ctx context.Context) error {
		if err := r.flush(ctx); err != nil {
			return err
		}
		return s.leaving(ctx)
	}
	defer s.close() // after a panic too
	if err := s.verdict(ctx, handler(context.WithValue(ctx, scopeKey{}, s))); err != nil {
		return err
	}
	r.makeWay(ctx)
	return nil
}

func (s *Scope) begin() error {
	r := s.run
	r.mu.Lock()
	if r.halt != nil && r.halt.provisional {
		r.halt = nil
	}
	r.mu.Unlock()
	return r.halted()
}

func (r *Run) halted() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.halt == nil {
		return nil
	}
	return r.halt.err
}

func (s *Scope) close() {
	s.run.mu.Lock()
	defer s.run.mu.Unlock()
	s.closed = true
}

// verdict is what becomes of a handler's result.
func (s *Scope) verdict(ctx context.Context, result error) error {
	r := s.run
	r.mu.Lock()
	defer r.mu.Unlock()
	s.closed = true
	switch next := len(s.made); {
	case s.busy:
		return r.stop(halted(steprecord.Failed, ErrMisuse, "the handler returned while a step was under way"))
	case r.halt != nil:
		if errors.Is(result, r.halt.err) {
			return result
		}
		return r.halt.err
	case next >= len(r.record.Steps) || passing(result):
		return result
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		h := halted(steprecord.Diverged, ErrDiverged, "the handler ended before "+steprecord.Label(next, r.record.Steps[next].Name))
		if h.provisional = true; result != nil {
			// Only its text: a refusal inside would be shown to the caller as the call's answer.
			h.because(errors.New(result.Error()))
		}
		return r.stop(h)
	}
}

// deletion is the run's part of the call's commit.
func (r *Run) deletion() ([]store.Write, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.halt != nil:
		return nil, r.halt.err
	case !r.stored:
		// A duplicate that saw another state may have begun its steps.
		return record.Absent(r.store.name, r.record.ID), nil
	}
	return []store.Write{store.Delete(r.store.name, r.record.Held())}, nil
}

// Now is when the record began.
func (s *Scope) Now() time.Time { return s.run.record.Started.UTC() }

// NewID returns the scope's next id, which is the same on every run of the record.
func (s *Scope) NewID() string {
	id := asUUID(sha256.Sum256(fmt.Appendf(nil, "id %x %d %d", s.run.record.Seed, s.place, s.ids.Add(1))))
	return hex.EncodeToString(id[:])
}

// asUUID marks a hash as version 4, the only one that some providers take.
func asUUID(sum [sha256.Size]byte) uuid.UUID {
	id := uuid.UUID(sum[:16])
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	return id
}
