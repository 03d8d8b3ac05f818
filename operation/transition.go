package operation

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/manifest"
)

// Transition binds a handler that changes one entry: the request's, or a new one
// if it names none. What the handler leaves in the entity is committed, unless it
// returns an error or calls [Discard].
//
// The handler may run more than once for a call, so keep other effects out of it,
// or make them through package step.
func Transition[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entity *E, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Transition, manifest.ScopeEntry, transit(newForm[E](c, name),
		func(ctx context.Context, entities []*E, in In) (Out, error) { return handler(ctx, entities[0], in) }))
}

// TransitionOfEntries binds a handler that changes the request's Entries
// together or not at all. It gets them in the request's order, and leaves one
// unwritten by setting its place in the slice to nil.
func TransitionOfEntries[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entities []*E, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Transition, manifest.ScopeEntries, transit(newForm[E](c, name), handler))
}

func transit[E, In, Out any](f *form[E], handler func(context.Context, []*E, In) (Out, error)) server[In, Out] {
	return func(ctx context.Context, c *invocation[In, Out]) error {
		return c.transit(ctx, func(ctx context.Context, run *call.Run, states []*entryState, views []bson.Raw) (out Out, err error) {
			open, entities := make([]*opened[E], len(states)), make([]*E, len(states))
			for i, state := range states {
				if open[i], err = f.open(state, views[i]); err != nil {
					return out, err
				}
				entities[i] = &open[i].entity
			}
			err = c.handle(ctx, run, func(ctx context.Context) error {
				out, err = handler(ctx, entities, c.in)
				return err
			})
			if err != nil || run.Discarded() {
				return out, err
			}
			changes, err := f.changes(c.Component, open, entities)
			if len(changes) == 0 && !run.UsedDocuments() {
				run.Abandon()
			}
			for _, next := range changes {
				if err := c.change(ctx, run, next); err != nil {
					return out, err
				}
			}
			run.Rewrite = f.inReplies(open)
			return out, err
		})
	}
}

// transit executes a call whose runs start from whole entities.
func (c *invocation[In, Out]) transit(ctx context.Context, edit func(context.Context, *call.Run, []*entryState, []bson.Raw) (Out, error)) error {
	if c.declared.Scope == manifest.ScopeEntry && len(c.ids) == 0 {
		fresh := &entryState{ID: newEntryID()}
		if c.stepRun != nil {
			fresh.ID = c.stepRun.Creates()
		}
		return c.execute(ctx, nil, func(ctx context.Context, run *call.Run) (out Out, err error) {
			if _, err := run.Attempt().Expect(ctx, store.StringKey(c.entities, fresh.ID), true); err != nil {
				return out, err
			}
			return edit(ctx, run, []*entryState{fresh}, []bson.Raw{c.blankView(fresh.ID)})
		})
	}
	return c.execute(ctx, c.ids, func(ctx context.Context, run *call.Run) (out Out, err error) {
		states, err := c.take(ctx, run)
		if err != nil {
			return out, err
		}
		views := make([]bson.Raw, len(states))
		for i, state := range states {
			if views[i], err = c.startingView(state, c.request.Version); err != nil {
				return out, err
			}
		}
		return edit(ctx, run, states, views)
	})
}

// changes closes the entities that the handler left in its slice, in whatever order.
func (f *form[E]) changes(c *Component, open []*opened[E], left []*E) ([]*entryState, error) {
	kept := make(map[*E]bool, len(open)) // with a key for each entity that the handler was given
	for _, o := range open {
		kept[&o.entity] = false
	}
	for _, entity := range left {
		if _, given := kept[entity]; given {
			kept[entity] = true
		}
	}
	now := c.service.Now()
	changes := make([]*entryState, 0, len(open))
	for i, o := range open {
		if !kept[&o.entity] {
			if left[i] == nil || kept[left[i]] {
				continue
			}
			o.entity = *left[i] // the handler put another value in its place
		}
		view, err := f.close(o)
		if err != nil {
			return nil, err
		}
		next, err := c.successor(o.state, view, f.ownID, now)
		if err != nil {
			return nil, err
		}
		changes, o.committed = append(changes, next), next
	}
	return changes, nil
}
