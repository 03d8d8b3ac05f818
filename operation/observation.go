package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/lookup"
	"github.com/oncebox/oncebox/manifest"
)

// Observation binds a handler that reads one entry. It sees every write that was
// acknowledged before the call, and none that a failover can undo.
func Observation[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entity *E, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Observation, manifest.ScopeEntry, overStates(newForm[E](c, name), (*call[In, Out]).observe, first(handler)))
}

// ObservationOfEntries binds a handler that reads the request's Entries, in
// their order, or those that its Filter selects. Missing and deleted ones are left out.
func ObservationOfEntries[E, In, Out any](c *Component, name string, handler func(ctx context.Context, entities []*E, in In) (Out, error)) *Operation[In, Out] {
	return bind(c, name, manifest.Observation, manifest.ScopeEntries, overStates(newForm[E](c, name), (*call[In, Out]).observe, handler))
}

func first[E, In, Out any](handler func(context.Context, *E, In) (Out, error)) func(context.Context, []*E, In) (Out, error) {
	return func(ctx context.Context, entities []*E, in In) (Out, error) { return handler(ctx, entities[0], in) }
}

// source gets the committed states for a handler that does not change them.
type source[In, Out any] func(*call[In, Out], context.Context) ([]*commit.State, error)

func overStates[E, In, Out any](f *form[E], get source[In, Out], handler func(context.Context, []*E, In) (Out, error)) server[In, Out] {
	return func(ctx context.Context, c *call[In, Out]) error {
		var entities []*E
		err := c.eachView(ctx, get, func(state *commit.State, view bson.Raw) error {
			entities = append(entities, new(E))
			return f.read(state, view, entities[len(entities)-1])
		})
		if err != nil {
			return err
		}
		return c.finish(ctx, func(ctx context.Context) (Out, error) { return handler(ctx, entities, c.in) })
	}
}

func (c *call[In, Out]) eachView(ctx context.Context, get source[In, Out], visit func(*commit.State, bson.Raw) error) error {
	states, err := get(c, ctx)
	if err != nil {
		return err
	}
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

func (c *call[In, Out]) observe(ctx context.Context) (states []*commit.State, err error) {
	if c.request.Entry != "" || c.request.Entries != nil {
		found, err := c.reader.Read(ctx, lookup.Query{Entries: c.ids, Certain: true})
		return found.Entries, err
	}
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
	ctx = commit.Outside(ctx)
	cursor, err := c.engine.Database().Collection(c.engine.Name).Find(ctx, filter,
		options.Find().SetSort(sort).SetSkip(int64(r.Skip)).SetLimit(int64(cmp.Or(r.Limit, MaxEntries+1))))
	var docs []bson.Raw
	if err == nil {
		err = cursor.All(ctx, &docs)
	}
	switch {
	case err != nil && ctx.Err() == nil && commit.Passing(err):
		return nil, fmt.Errorf("%s: %w: %w", c.fullName, commit.ErrUnavailable, err)
	case err != nil:
		return nil, fmt.Errorf("%s: %w", c.fullName, err)
	case len(docs) > MaxEntries:
		return nil, fmt.Errorf("%s: %w: more than %d entries match; give a Limit", c.fullName, ErrInvalid, MaxEntries)
	}
	for _, doc := range docs {
		id, _ := document.Get(doc, "_id").StringValueOK()
		states = append(states, commit.ReadState(id, doc))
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
