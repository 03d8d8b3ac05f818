package steprecord

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"
)

var (
	// ErrLive means that a runner has the record. Look again when it has ended.
	ErrLive = errors.New("the run is under way")
	// ErrMovedOn means that the record is no longer the one that the action was chosen for.
	ErrMovedOn = errors.New("the run has moved on since it was shown; nothing was changed, so look again")
	// ErrNotAllowed means that the action does not suit the run; the message says what would.
	ErrNotAllowed = errors.New("the run cannot be retried")
)

// Retry asks the service to run the call again from its sealed input. Answered
// steps are replayed. It is refused if a step in doubt could take effect twice.
func (c Collection) Retry(ctx context.Context, shown *Run) (*Run, error) {
	return c.change(ctx, shown, func(r *Run, now time.Time) error {
		if err := r.resume(now, "an operator asked for a retry"); err != nil {
			return err
		}
		for i, step := range r.Steps {
			if why := step.Unsafe(now); why != "" && !step.Answered() {
				return fmt.Errorf("%w: %s may have taken effect, and %s; ask the provider, then retry it as not done or abandon it",
					ErrNotAllowed, Label(i, step.Name), why)
			}
		}
		return nil
	})
}

// RetryNotDone is Retry on the operator's word that the last step did not take
// effect. That step is forgotten, and it and all later ones get new keys.
func (c Collection) RetryNotDone(ctx context.Context, shown *Run) (*Run, error) {
	return c.change(ctx, shown, func(r *Run, now time.Time) error {
		if err := r.resume(now, "an operator asked for a retry as not done"); err != nil {
			return err
		}
		last := len(r.Steps) - 1
		if last < 0 || r.Steps[last].Outcome == Succeeded || r.Steps[last].Outcome == Unkept {
			return fmt.Errorf("%w as not done: it does not end in a step that is in doubt or was rejected; use a plain retry", ErrNotAllowed)
		}
		r.Steps = r.Steps[:last]
		r.KeyGeneration++
		return nil
	})
}

func (r *Run) resume(now time.Time, reason string) error {
	switch {
	case r.State == Abandoned:
		return fmt.Errorf("%w: it was abandoned", ErrNotAllowed)
	case !r.Erased.IsZero():
		return fmt.Errorf("%w: its input and answers have been erased; abandon it", ErrNotAllowed)
	}
	r.State, r.Reason, r.Due, r.Expires = Waiting, reason, now, time.Time{}
	return nil
}

// Abandon ends a run for good and undoes nothing. Its step list stays for
// [KeepFor], during which the call is not run again.
func (c Collection) Abandon(ctx context.Context, shown *Run) (*Run, error) {
	return c.change(ctx, shown, func(r *Run, now time.Time) error {
		if r.State != Abandoned {
			r.State, r.Reason, r.Expires = Abandoned, "an operator abandoned it", now.Add(KeepFor)
			r.erase(now)
		}
		return nil
	})
}

// change edits a record that no runner has, and fences off any that only seemed dead.
// It acts only on the run as shown: by now its last step may be another.
func (c Collection) change(ctx context.Context, shown *Run, edit func(*Run, time.Time) error) (*Run, error) {
	now, err := c.Now(ctx)
	if err != nil {
		return nil, err
	}
	r, err := c.Get(ctx, shown.ID) // one from a list lacks its sealed parts
	if err != nil {
		return nil, err
	}
	if r.Live(now) {
		return nil, fmt.Errorf("%w: a runner has %q", ErrLive, r.ID)
	}
	unchanged := shown.Unchanged()
	if !bytes.Equal(r.Unchanged(), unchanged) {
		return nil, ErrMovedOn
	}
	if err := edit(r, now); err != nil {
		return nil, err
	}
	result, err := c.records.UpdateOne(ctx, unchanged, r.Pass(0, now))
	if err != nil {
		return nil, err
	}
	if result.MatchedCount == 0 {
		return nil, ErrMovedOn
	}
	return r, nil
}
