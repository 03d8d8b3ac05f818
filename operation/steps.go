package operation

import (
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/manifest"
)

// serveWithSteps serves a call while it holds the call's step record, and starts
// over whenever that has passed to another runner.
func (c *call[In, Out]) serveWithSteps(ctx context.Context) error {
	if commit.InTransaction(ctx) {
		return fmt.Errorf("%s: %w, which would stay open during its steps; call it outside", c.fullName, commit.ErrInTransaction)
	}
	input, err := c.operation.keptInputs.Encode(&c.in)
	if err != nil {
		return c.lead(ctx, invalidInput(err))
	}
	arrival := steprun.Call{
		Call: c.identity, FullName: c.fullName, Input: input, Version: c.request.Version, Shape: &c.shape, Window: c.window,
		Creates: c.declared.Type == manifest.Transition && len(c.ids) == 0, Resumed: c.request.resumed != nil,
	}
	for patience := (commit.Patience{}); ; {
		if c.stepRun, err = c.steps.Open(ctx, arrival); errors.Is(err, commit.ErrTooLarge) {
			return c.lead(ctx, err)
		} else if err != nil {
			return fmt.Errorf("%s: %w", c.fullName, err)
		}
		if err = c.serveRun(ctx); !errors.Is(err, steprun.ErrAgain) {
			return err
		}
		if !patience.Wait(ctx, commit.ContentionLimit) {
			return fmt.Errorf("%s: %w", c.fullName, errors.Join(ErrConflict, ctx.Err()))
		}
		c.reply = inbox.Reply[Out]{}
	}
}

func (c *call[In, Out]) serveRun(ctx context.Context) (err error) {
	// What the run ends with if a marshaler panics, or the goroutine exits.
	err = inbox.ErrPanic
	defer func() {
		err = c.stepRun.End(ctx, steprun.Ending{Committed: c.committed, Replayed: c.reply.Replayed, Refused: refused(err), Err: err})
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
