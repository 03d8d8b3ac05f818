package operation

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/guard"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/manifest"
)

// run is what one execution of a handler asked for, besides its reply.
type run struct {
	draft     *commit.Draft
	discarded bool
}

// run calls a handler. states are those it was given under the entries' turns, if any.
func (c *call[In, Out]) run(ctx context.Context, states []*commit.State, handler func(context.Context) error) (r run, err error) {
	serving := &lineage.Call{
		ID:        chain.ID(c.identity.ID),
		Operation: c.fullName,
		Retried:   c.declared.Retry && c.declared.Type == manifest.Transition,
	}
	if hold := c.hold; hold != nil && states != nil {
		// Calls from x to y and from y to x would deadlock on turns. And what
		// leaves the process must not rest on a state that may never commit.
		serving.Leaving = func(ctx context.Context) error {
			hold.Yield()
			return hold.Committed(ctx, states)
		}
	}
	if kind := c.declared.Type; c.engine != nil && kind != manifest.Observation && kind != manifest.Computation {
		r.draft = &commit.Draft{Engine: c.engine}
		defer func() { r.discarded = r.draft.Close() }()
	}
	defer guard.Recover(&c.log, c.fullName, &err)

	ctx = commit.WithDraft(lineage.Serve(commit.Outside(ctx), serving), r.draft)
	if c.stepRun != nil {
		err = c.stepRun.Serve(ctx, handler)
	} else {
		err = handler(ctx)
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok && !errors.Is(err, steprun.ErrInDoubt) && !slices.Contains(c.declared.Errors, refusal.Code) {
		err = fmt.Errorf("%s: %w: add %q to its `errors`", c.fullName, ErrUndeclaredRefusal, refusal.Code)
	}
	return r, err
}
