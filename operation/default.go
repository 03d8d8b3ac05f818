package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/manifest"
)

// Default binds one of Toa's default operations, or an operation that forwards
// to one. Each answers with the entity, read as an Out:
//
//	observe    reads an entry
//	enumerate  reads entries; Out is a slice
//	ensure     gets an entry, or creates it from the request's Initial
//	assign     sets the input's fields on an entry
//	terminate  deletes an entry, leaving a tombstone
//	transit    copies the input onto an entry or a new one; the manifest must name it
//
// The input of assign and transit sets each field that is not nil or omitted.
// That of assign gets no defaults, which would overwrite what the caller left out.
func Default[In, Out any](c *Component, name string) *Operation[In, Out] {
	declared, target := c.manifest.Operations[name], name
	if declared != nil {
		target = cmp.Or(declared.Forward, name)
	}
	switch target {
	case "observe":
		return bind(c, name, manifest.Observation, manifest.ScopeEntry, answerViews(c, name, (*invocation[In, Out]).observe))
	case "enumerate":
		return bind(c, name, manifest.Observation, manifest.ScopeEntries, answerViews(c, name, (*invocation[In, Out]).observe))
	case "ensure":
		replies, _ := codec.For[Out](&c.stored) // answerViews reports the error
		return bind(c, name, manifest.Effect, manifest.ScopeEntry, answerViews(c, name, ensuring[In, Out](namesOf(c.manifest.Entity, replies.Fields()))))
	case "assign":
		o := bind(c, name, manifest.Assignment, manifest.ScopeChangeset, assign(newForm[In](c, name),
			func(_ context.Context, set *In, in In) (*Out, error) { *set = in; return nil, nil }))
		o.noDefaults = true
		return o
	case "terminate":
		return bind(c, name, manifest.Assignment, manifest.ScopeChangeset, terminate[In, Out])
	case "transit":
		if declared == nil {
			c.report(name, errors.New("it exists only where the manifest names it; add it under `operations`"))
		}
		return bind(c, name, manifest.Transition, manifest.ScopeEntry, copyInput[In, Out](newForm[In](c, name)))
	case "stream":
		return bind[In, Out](c, name, manifest.Observation, manifest.ScopeStream, nil)
	}
	c.report(name, fmt.Errorf("%q is none of the default operations observe, enumerate, ensure, assign, terminate and transit", target))
	return &Operation[In, Out]{binding: &binding{Component: c, name: name, fullName: c.manifest.ID() + "." + name, late: true}}
}

func answerViews[In, Out any](component *Component, name string, get source[In, Out]) server[In, Out] {
	replies, err := codec.For[Out](&component.stored)
	component.report(name, err)
	return func(ctx context.Context, c *invocation[In, Out]) error {
		return get(c, ctx, func(_ context.Context, _ *call.Run, states []*entryState) (out Out, err error) {
			var value bson.RawValue
			views, count := document.New(0), 0
			err = c.eachView(states, func(state *entryState, view bson.Raw) error {
				view, err := c.operation.replyLayout.show(state, view)
				if err != nil {
					return err
				}
				value = document.Value(view)
				views.Value(strconv.Itoa(count), value)
				count++
				return nil
			})
			if err != nil {
				return out, err
			}
			if c.declared.Scope == manifest.ScopeEntries {
				value = bson.RawValue{Type: bson.TypeArray, Value: views.Done()}
			}
			if err := replies.Decode(value, &out); err != nil {
				return out, fmt.Errorf("%s: %w: %w", c.fullName, ErrInvalidEntity, err)
			}
			return out, nil
		})
	}
}

func terminate[In, Out any](ctx context.Context, c *invocation[In, Out]) error {
	return c.assign(ctx, func(context.Context) (*Out, error) { return nil, nil }, func(view bson.Raw) (bson.Raw, error) {
		return document.Overlay(view, document.New(0).Time(deleted, c.service.Now()).Done()), nil
	})
}

func copyInput[In, Out any](f *form[In]) server[In, Out] {
	return func(ctx context.Context, c *invocation[In, Out]) error {
		return c.transit(ctx, func(ctx context.Context, run *call.Run, states []*entryState, views []bson.Raw) (out Out, err error) {
			view, err := f.apply(views[0], states[0].Doc == nil, &c.in, f.entity.Schema.Check)
			if err != nil {
				return out, invalidEntity(states[0].ID, err)
			}
			return c.writeView(ctx, run, states[0], view, nil)
		})
	}
}
