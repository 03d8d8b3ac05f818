package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/manifest"
)

// Observation binds a handler that reads one entry. It sees every write that was
// acknowledged before the call, and none that a failover can undo.
func Observation[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entity *E, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Observation, manifest.ScopeEntry, overStates(newForm[E](c, name), (*invocation[In, Out]).observe, first(handler)))
}

// ObservationOfEntries binds a handler that reads the request's Entries, in
// their order, or those that its Filter selects. Missing and deleted ones are left out.
func ObservationOfEntries[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entities []*E, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Observation, manifest.ScopeEntries, overStates(newForm[E](c, name), (*invocation[In, Out]).observe, handler))
}

func first[E, In, Out any](handler func(context.Context, *E, In) (Out, error)) func(context.Context, []*E, In) (Out, error) {
	return func(ctx context.Context, entities []*E, in In) (Out, error) { return handler(ctx, entities[0], in) }
}

// source gets committed states, and passes them to a use that does not change them.
type source[In, Out any] func(*invocation[In, Out], context.Context, statesUse[Out]) error

type statesUse[Out any] func(context.Context, *call.Run, []*entryState) (Out, error)

func overStates[E, In, Out any](f *form[E], get source[In, Out], handler func(context.Context, []*E, In) (Out, error)) server[In, Out] {
	return func(ctx context.Context, c *invocation[In, Out]) error {
		return get(c, ctx, func(ctx context.Context, run *call.Run, states []*entryState) (out Out, err error) {
			var entities []*E
			err = c.eachView(states, func(state *entryState, view bson.Raw) error {
				entities = append(entities, new(E))
				_, err := f.read(state, view, entities[len(entities)-1])
				return err
			})
			if err != nil {
				return out, err
			}
			return c.reply(ctx, run, func(ctx context.Context) (Out, error) { return handler(ctx, entities, c.in) })
		})
	}
}

// withStates runs a use of states that have been read already, and that its commit does not check.
func (c *invocation[In, Out]) withStates(ctx context.Context, states []*entryState, use statesUse[Out]) error {
	return c.execute(ctx, nil, func(ctx context.Context, run *call.Run) (Out, error) { return use(ctx, run, states) })
}

func (c *invocation[In, Out]) eachView(states []*entryState, visit func(*entryState, bson.Raw) error) error {
	for _, state := range states {
		view, err := c.startingView(state, c.request.Version)
		if errors.Is(err, ErrNotFound) && c.declared.Scope == manifest.ScopeEntries {
			continue
		}
		if err == nil {
			err = visit(state, view)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *invocation[In, Out]) observe(ctx context.Context, use statesUse[Out]) error {
	if c.request.Entry == "" && c.request.Entries == nil {
		states, err := c.selected(ctx)
		if err != nil {
			return err
		}
		return c.withStates(ctx, states, use)
	}
	return c.execute(ctx, c.ids, func(ctx context.Context, run *call.Run) (out Out, err error) {
		states, err := c.take(ctx, run)
		if err != nil {
			return out, err
		}
		return use(ctx, run, states)
	})
}

// selected returns the entries that the request's Filter selects.
func (c *invocation[In, Out]) selected(ctx context.Context) (states []*entryState, err error) {
	r := c.request
	filter := bson.D{{Key: deleted, Value: nil}}
	if len(r.Filter) > 0 {
		filter = bson.D{{Key: "$and", Value: bson.A{filter, storedNames(r.Filter)}}}
	}
	sort := storedNames(r.Sort)
	if !slices.ContainsFunc(sort, func(e bson.E) bool { return e.Key == "_id" }) {
		sort = append(sort, bson.E{Key: "_id", Value: 1}) // so that pages do not overlap
	}
	// The query may rightly be slow, so only the caller's context bounds it.
	ctx = mongostore.Outside(ctx)
	cursor, err := c.service.Store.Collection(c.entities).Find(ctx, filter,
		options.Find().SetSort(sort).SetSkip(int64(r.Skip)).SetLimit(int64(cmp.Or(r.Limit, MaxEntries+1))))
	var docs []bson.Raw
	if err == nil {
		err = cursor.All(ctx, &docs)
	}
	switch {
	case err != nil && ctx.Err() == nil && mongostore.Temporary(err):
		return nil, fmt.Errorf("%s: %w: %w", c.fullName, store.ErrUnavailable, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", c.fullName, err)
	case len(docs) > MaxEntries:
		return nil, fmt.Errorf("%s: %w", c.fullName, record.Invalid(fmt.Errorf("more than %d entries match; give a Limit", MaxEntries)))
	}
	for _, doc := range docs {
		id, _ := document.Get(doc, "_id").StringValueOK()
		states = append(states, stateOf(id, doc))
	}
	return states, nil
}

func storedNames(members bson.D) bson.D {
	members = slices.Clone(members)
	for i := range members {
		if members[i].Key == "id" {
			members[i].Key = "_id"
		}
	}
	return members
}
