package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/manifest"
)

// invocation is one arrival at an operation, with what only a manifest's operations have.
type invocation[In, Out any] struct {
	*binding
	arrival   call.Arrival[Out]
	operation *Operation[In, Out]
	request   Request
	ids       []string
	in        In
	stepRun   *steprun.Run
}

func (o *Operation[In, Out]) arrive(ctx context.Context, request Request, input func() (In, error)) (inbox.Reply[Out], error) {
	b, kind := o.binding, o.binding.declared.Type
	c := &invocation[In, Out]{binding: b, operation: o, request: request}
	c.arrival = call.Arrival[Out]{
		Service: b.service, Name: b.fullName, Once: b.declared.Once, Replies: o.replies,
		Identity: record.Identity{ID: string(request.ID), Operation: b.name, Entry: request.Entry},
		Entries:  cmp.Or(request.Entry, strings.Join(request.Entries, "\x00")),
		ReadOnly: kind == manifest.Observation || kind == manifest.Computation,
		Retried:  b.declared.Retry && kind == manifest.Transition,
	}
	switch {
	case b.late:
		c.arrival.Refusal = fmt.Errorf("%w: it was bound after Start", call.ErrStopped)
	case !b.started.Load():
		c.arrival.Refusal = fmt.Errorf("%w: the component has not been started", call.ErrStopped)
	default:
		c.arrival.Window = b.window
		c.ids, c.arrival.Refusal = request.ids(&b.declared)
	}
	err := c.arrival.Serve(ctx, func() error { return c.readInput(input) }, c.lead)
	return inbox.Reply[Out]{Output: c.arrival.Output, Replayed: c.arrival.Replayed}, err
}

func (c *invocation[In, Out]) readInput(input func() (In, error)) (err error) {
	identity := &c.arrival.Identity
	if c.request.resumed != nil {
		identity.Digest = c.request.resumed.Digest
	}
	if c.in, err = input(); c.request.CompareInput && c.declared.Once {
		if identity.Digest = "invalid"; err == nil {
			identity.Digest, err = c.operation.digest(&c.in)
		}
	}
	return err
}

func (c *invocation[In, Out]) lead(ctx context.Context) error {
	if c.declared.Steps {
		return c.serveWithSteps(ctx)
	}
	return c.operation.serve(ctx, c)
}

// execute runs body over the entries with the given ids.
func (c *invocation[In, Out]) execute(ctx context.Context, ids []string, body func(context.Context, *call.Run) (Out, error)) error {
	kind := c.declared.Type
	request := engine.Request{
		Keys:         make([]store.Key, len(ids)),
		FromSnapshot: kind == manifest.Observation || kind == manifest.Effect,
		NoRerun:      kind == manifest.Transition && !c.declared.Retry,
		Conditional:  c.stepRun != nil,
	}
	for i, id := range ids {
		request.Keys[i] = store.StringKey(c.entities, id)
	}
	err := c.arrival.Execute(ctx, request, body)
	if request.Conditional && errors.Is(err, store.ErrMismatch) {
		return steprun.ErrAgain
	}
	return err
}

// handle calls the user's handler.
func (c *invocation[In, Out]) handle(ctx context.Context, run *call.Run, handler func(context.Context) error) error {
	err := run.Handle(ctx, func(ctx context.Context) error {
		if c.stepRun != nil {
			return c.stepRun.Serve(ctx, handler)
		}
		return handler(ctx)
	})
	if refusal, ok := errors.AsType[*Refusal](err); ok && !errors.Is(err, steprun.ErrInDoubt) && !slices.Contains(c.declared.Errors, refusal.Code) {
		return fmt.Errorf("%s: %w: add %q to its `errors`", c.fullName, ErrUndeclaredRefusal, refusal.Code)
	}
	return err
}

// reply calls a handler that changes no entry.
func (c *invocation[In, Out]) reply(ctx context.Context, run *call.Run, handler func(context.Context) (Out, error)) (out Out, err error) {
	if err := ctx.Err(); err != nil {
		return out, err
	}
	err = c.handle(ctx, run, func(ctx context.Context) error {
		out, err = handler(ctx)
		return err
	})
	return out, err
}
