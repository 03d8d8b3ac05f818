package operation

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/manifest"
)

// serveWithSteps serves a call while it holds the call's step record, and starts
// over whenever that has passed to another runner.
func (c *invocation[In, Out]) serveWithSteps(ctx context.Context) error {
	if mongostore.InTransaction(ctx) {
		return fmt.Errorf("%s: %w, which would stay open during its steps; call it outside", c.fullName, call.ErrInTransaction)
	}
	input, err := c.operation.keptInputs.EncodeInput(&c.in)
	if err != nil {
		return c.arrival.Reject(ctx, invalidInput(err))
	}
	opening := steprun.Request{
		Identity: c.arrival.Identity, FullName: c.fullName, Input: input, Version: c.request.Version, Shape: &c.shape, Window: c.window,
		Creates: c.declared.Type == manifest.Transition && len(c.ids) == 0, Resumed: c.request.resumed != nil,
	}
	for backoff := (store.Backoff{}); ; {
		if c.stepRun, err = c.steps.Open(ctx, opening); errors.Is(err, store.ErrTooLarge) {
			return c.arrival.Reject(ctx, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", c.fullName, err)
		}
		if err = c.serveRun(ctx); !errors.Is(err, steprun.ErrAgain) {
			return err
		}
		if !backoff.Wait(ctx, store.ContentionLimit) {
			return fmt.Errorf("%s: %w", c.fullName, errors.Join(ErrConflict, ctx.Err()))
		}
		c.arrival.Replayed = false
	}
}

func (c *invocation[In, Out]) serveRun(ctx context.Context) (err error) {
	// What the run ends with if a marshaler panics, or the goroutine exits.
	err = inbox.ErrPanic
	defer func() {
		err = c.stepRun.End(ctx, steprun.Ending{Committed: c.arrival.Committed, Replayed: c.arrival.Replayed, Refused: call.Refused(err), Err: err})
	}()
	return c.operation.serve(ctx, c)
}

// resume makes a recorded call in place of its caller.
func (o *Operation[In, Out]) resume(ctx context.Context, run *steprecord.Run, input steprecord.Input) error {
	request := Request{ID: chain.ID(run.ID), Entry: run.Entry, Version: input.Version, resumed: &input}
	_, err := o.arrive(ctx, request, func() (in In, err error) {
		if err = o.keptInputs.Decode(input.Value, &in); err != nil {
			err = fmt.Errorf("%w: the input does not fit the operation's type: %w", steprecord.ErrUnreadable, err)
		}
		return in, err
	})
	return err
}
