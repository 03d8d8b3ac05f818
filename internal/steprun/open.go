package steprun

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

// Request is an arrival at an operation with steps.
type Request struct {
	record.Identity
	FullName string
	Input    bson.RawValue
	Version  int64
	Shape    *steprecord.OperationShape
	// Creates marks a call that makes an entry with a new id.
	Creates bool
	// Window is how long the inbox would remember the call.
	Window time.Duration
	// Resumed marks a call that the service makes in place of its caller.
	Resumed bool
}

// Open returns the call's run, which must be ended. While another runner has
// the record it waits, for as long as ctx allows.
func (s *Store) Open(ctx context.Context, call Request) (*Run, error) {
	r, err := s.open(ctx, call)
	if err == nil {
		s.running.Add(1)
	}
	return r, err
}

func (s *Store) open(ctx context.Context, call Request) (*Run, error) {
	if size := len(call.Input.Value); size > MaxInput {
		return nil, fmt.Errorf("%w: the input takes %d bytes, and the limit with steps is %d", store.ErrTooLarge, size, MaxInput)
	}
	var backoff store.Backoff
	var watched steprecord.Lease
	var since time.Time
	for linearizable := false; ; {
		found, err := s.read(ctx, call.ID, linearizable)
		now := s.service.Now()
		switch {
		case err != nil:
			return nil, err
		case call.Resumed && (found == nil || !found.IsDue(now, s.ResumeAfter)):
			return nil, ErrNotDue
		case found == nil:
			return s.newRun(ctx, call, blank(call, now)), nil
		}
		r := s.newRun(ctx, call, found)
		if err := r.admit(ctx); err != nil {
			return nil, err
		}
		if found.Lease != watched {
			watched, since = found.Lease, time.Now()
		}
		// A runner whose clock was ahead is known to be gone once its lease has stood still.
		if linearizable = false; !found.Live(now) || time.Since(since) > leaseTerm {
			if err := r.claim(ctx); !errors.Is(err, store.ErrMismatch) {
				return r, err
			}
			linearizable = true
		}
		if !backoff.Wait(ctx, math.MaxInt64) {
			return nil, ctx.Err()
		}
	}
}

func blank(call Request, now time.Time) *steprecord.Run {
	run := &steprecord.Run{
		ID: call.ID, Operation: call.Operation, Entry: call.Entry,
		State: steprecord.Running, Started: now, Seed: make([]byte, 16),
		Lease: steprecord.Lease{Generation: 1, Runner: newRunner()},
	}
	_, _ = rand.Read(run.Seed) // it never fails
	if call.Creates {
		run.Creates = string(chain.New())
	}
	return run
}

// admit refuses a call that the record is not, or is no longer, open to.
func (r *Run) admit(ctx context.Context) error {
	rec := r.record
	switch {
	case rec.Operation != r.call.Operation:
		return fmt.Errorf("%w: %q was used for operation %q, not %q", record.ErrIdentityReused, rec.ID, rec.Operation, r.call.Operation)
	case rec.Entry != r.call.Entry:
		return fmt.Errorf("%w: %q was used for another entry of %q", record.ErrIdentityReused, rec.ID, rec.Operation)
	case rec.State == steprecord.Parked || rec.State == steprecord.Abandoned || !rec.Erased.IsZero():
		if last := len(rec.Steps) - 1; last >= 0 {
			_, seen := r.observe(ctx, rec.Steps[last].Name)
			seen(last+1, string(steprecord.Parked))
		}
		return fmt.Errorf("%w: %s", ErrParked, rec.Reason)
	}
	// An instance that lacks the key leaves the record alone, for one that has it.
	first, err := r.vault.Input()
	switch {
	case err != nil:
		return fmt.Errorf("%w: %w", ErrParked, err)
	case first.Digest != "" && r.call.Digest != "" && first.Digest != r.call.Digest:
		return fmt.Errorf("%w: %q", record.ErrInputChanged, rec.ID)
	}
	return nil
}
