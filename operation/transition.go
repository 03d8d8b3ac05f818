package operation

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/commit"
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
	return func(ctx context.Context, c *call[In, Out]) error {
		return c.transit(ctx, func(ctx context.Context, states []*commit.State, views []bson.Raw) (ending, error) {
			open, entities := make([]*opened[E], len(states)), make([]*E, len(states))
			for i, state := range states {
				var err error
				if open[i], err = f.open(state, views[i]); err != nil {
					return c.unwritten(ctx, states, err)
				}
				entities[i] = &open[i].entity
			}
			var out Out
			r, err := c.run(ctx, states, func(ctx context.Context) (err error) {
				out, err = handler(ctx, entities, c.in)
				return err
			})
			if err != nil || r.discarded {
				c.reply.Output = out
				return c.unwritten(ctx, states, err)
			}
			changes, err := f.changes(c.Component, open, entities)
			if err != nil {
				return c.unwritten(ctx, states, err)
			}
			if len(changes) == 0 {
				c.reply.Output = out
				return c.unwritten(ctx, states, nil)
			}
			return c.write(ctx, states, changes, r, out, f.inReplies(open))
		})
	}
}

// transit settles a call whose attempts start from whole entities.
func (c *call[In, Out]) transit(ctx context.Context, edit func(context.Context, []*commit.State, []bson.Raw) (ending, error)) error {
	var fresh *commit.State
	if c.declared.Scope == manifest.ScopeEntry && len(c.ids) == 0 {
		fresh = &commit.State{ID: newEntryID()}
		if c.stepRun != nil {
			fresh.ID = c.stepRun.Creates()
		}
	}
	return c.settle(ctx, func(ctx context.Context) (ending, error) {
		states, err := c.take(ctx)
		if err != nil {
			return final, err
		}
		if fresh != nil {
			return edit(ctx, []*commit.State{fresh}, []bson.Raw{c.blankView(fresh.ID)})
		}
		views := make([]bson.Raw, len(states))
		for i, state := range states {
			if views[i], err = c.startingView(state, c.request.Version); err != nil {
				return c.unwritten(ctx, states, err)
			}
		}
		return edit(ctx, states, views)
	})
}

// changes closes the entities that the handler left in its slice, in whatever order.
func (f *form[E]) changes(c *Component, open []*opened[E], left []*E) ([]commit.Change, error) {
	kept := make(map[*E]bool, len(open)) // with a key for each entity that the handler was given
	for _, o := range open {
		kept[&o.entity] = false
	}
	for _, entity := range left {
		if _, given := kept[entity]; given {
			kept[entity] = true
		}
	}
	now := c.engine.Now()
	changes := make([]commit.Change, 0, len(open))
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
		change, err := c.successor(o.state, view, now)
		if err != nil {
			return nil, err
		}
		changes, o.committed = append(changes, change), change.After
	}
	return changes, nil
}
