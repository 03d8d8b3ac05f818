package operation

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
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
	return func(ctx context.Context, c *invocation[In, Out]) error {
		return c.execute(ctx, nil, func(ctx context.Context, run *call.Run) (Out, error) {
			return c.reply(ctx, run, func(ctx context.Context) (Out, error) { return handler(ctx, c.in) })
		})
	}
}

// ensuring is a source that first creates the missing entries, in a commit of their own.
func ensuring[In, Out any](n names) source[In, Out] {
	return func(c *invocation[In, Out], ctx context.Context, use statesUse[Out]) error {
		states, err := c.ensure(ctx, n)
		if err != nil {
			return err
		}
		return c.withStates(ctx, states, use)
	}
}

// ensure returns the request's entries, after creating those that are missing.
func (c *invocation[In, Out]) ensure(ctx context.Context, n names) (states []*entryState, err error) {
	initial, err := c.initialValues()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.fullName, record.Invalid(fmt.Errorf("Initial: %w", err))) //nolint:staticcheck // Initial is a field's name
	}
	err = c.execute(ctx, c.ids, func(ctx context.Context, run *call.Run) (none Out, err error) {
		if states, err = c.take(ctx, run); err != nil {
			return none, err
		}
		for i, state := range states {
			if state.Doc == nil && c.request.Version == 0 {
				if states[i], err = c.creation(state, initial, n); err != nil {
					return none, err
				}
				if err := c.change(ctx, run, states[i]); err != nil {
					return none, err
				}
			}
			if !isLive(states[i].Doc) {
				return none, c.notFound(state.ID)
			}
		}
		return none, nil
	})
	return states, err
}

func (c *invocation[In, Out]) creation(missing *entryState, initial bson.Raw, n names) (*entryState, error) {
	schema := c.manifest.Entity.Schema
	view := schema.Tidy(document.Value(document.Overlay(c.blankView(missing.ID), renamed(initial, n.toDeclared))))
	if err := schema.Check(view); err != nil {
		return nil, invalidEntity(missing.ID, err)
	}
	return c.successor(missing, renamed(view.Value, n.toStored), false, c.service.Now())
}

func (c *invocation[In, Out]) initialValues() (bson.Raw, error) {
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
