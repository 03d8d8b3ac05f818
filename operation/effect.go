package operation

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/manifest"
)

// Effect binds a handler that acts on one entry without changing it. A missing
// entry is first created, from the manifest's blank and the request's Initial.
func Effect[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entity *E, in In) (Out, error)) *Operation[In, Out] {
	f := newForm[E](c, name)
	return bind(c, name, manifest.Effect, manifest.ScopeEntry, overStates(f, ensuring[In, Out](f.names), first(handler)))
}

// EffectOnEntries is [Effect] for the request's Entries. The missing ones are created together.
func EffectOnEntries[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entities []*E, in In) (Out, error)) *Operation[In, Out] {
	f := newForm[E](c, name)
	return bind(c, name, manifest.Effect, manifest.ScopeEntries, overStates(f, ensuring[In, Out](f.names), handler))
}

// StatelessEffect binds a handler that has no entry, and acts by calling other operations or emitting events.
func StatelessEffect[In, Out any](c *Component, name string, handler func(ctx context.Context, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Effect, manifest.ScopeNone, stateless(handler))
}

// Computation binds a handler that neither reads nor writes state.
func Computation[In, Out any](c *Component, name string, handler func(ctx context.Context, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Computation, manifest.ScopeNone, stateless(handler))
}

func stateless[In, Out any](handler func(context.Context, In) (Out, error)) server[In, Out] {
	return func(ctx context.Context, c *call[In, Out]) error {
		return c.finish(ctx, func(ctx context.Context) (Out, error) { return handler(ctx, c.in) })
	}
}

// finish runs a handler that changes no entry, and commits whatever else it asked for.
func (c *call[In, Out]) finish(ctx context.Context, handler func(context.Context) (Out, error)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r, err := c.run(ctx, nil, func(ctx context.Context) (err error) {
		c.reply.Output, err = handler(ctx)
		return err
	})
	if err != nil || r.draft == nil || r.discarded {
		return err
	}
	writes, err := r.draft.Writes(nil)
	if err != nil || len(writes) == 0 {
		return err
	}
	if err := c.engine.Start(ctx); err != nil {
		return err
	}
	c.committed = true
	return c.engine.Commit(ctx, writes...)
}

func ensuring[In, Out any](n names) source[In, Out] {
	return func(c *call[In, Out], ctx context.Context) ([]*commit.State, error) { return c.ensure(ctx, n) }
}

// ensure returns the request's entries, after creating those that are missing.
func (c *call[In, Out]) ensure(ctx context.Context, n names) (ensured []*commit.State, err error) {
	initial, err := c.initialValues()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: Initial: %w", c.fullName, ErrInvalid, err)
	}
	err = c.settle(ctx, func(ctx context.Context) (ending, error) {
		states, err := c.take(ctx)
		if err != nil {
			return final, err
		}
		job := new(commit.Job)
		ensured = ensured[:0]
		for _, state := range states {
			if state.Doc == nil && c.request.Version == 0 {
				change, err := c.creation(state, initial, n)
				if err != nil {
					return c.unwritten(ctx, states, err)
				}
				job.Changes, state = append(job.Changes, change), change.After
			}
			ensured = append(ensured, state)
			if !isLive(state.Doc) {
				return c.unwritten(ctx, states, c.notFound(state.ID))
			}
		}
		if len(job.Changes) == 0 {
			return c.unwritten(ctx, states, nil)
		}
		return c.submit(ctx, states, job)
	})
	return ensured, err
}

func (c *call[In, Out]) creation(missing *commit.State, initial bson.Raw, n names) (commit.Change, error) {
	schema := c.manifest.Entity.Schema
	view := schema.Tidy(document.Value(document.Overlay(c.blankView(missing.ID), renamed(initial, n.toDeclared))))
	if err := schema.Check(view); err != nil {
		return commit.Change{}, invalidEntity(missing.ID, err)
	}
	return c.successor(missing, renamed(view.Value, n.toStored), c.engine.Now())
}

func (c *call[In, Out]) initialValues() (bson.Raw, error) {
	arbitrary, err := codec.For[any](&c.stored)
	if err != nil {
		return nil, err
	}
	encoded, err := arbitrary.Encode(&c.request.Initial)
	if err != nil || encoded.Type == bson.TypeNull {
		return nil, err
	}
	if encoded.Type != bson.TypeEmbeddedDocument {
		return nil, fmt.Errorf("it is a %s, not a struct or a map", encoded.Type)
	}
	values := document.New(len(encoded.Value))
	for name, value := range document.Members(encoded.Value) {
		if !isSystem(string(name)) && value.Type != bson.TypeNull {
			values.Copy(name, value)
		}
	}
	return values.Done(), nil
}
