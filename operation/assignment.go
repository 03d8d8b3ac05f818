package operation

import (
	"context"
	"fmt"
	"reflect"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/manifest"
)

// Assignment binds a handler that sets fields of an entry without seeing it. It
// revives a deleted entry, creates none, and never loses a race.
//
// Set is a map, or a struct whose fields are pointers, slices or maps, where nil
// means "leave it". If the handler returns a nil output, the reply is the
// entity's new state, read as an Out.
func Assignment[Set, In, Out any](c *Component, name string, handler func(ctx context.Context, set *Set, in In) (*Out, error)) *Operation[In, Out] {
	f := newForm[Set](c, name)
	for _, field := range f.codec.Fields() {
		if kind := field.Type.Kind(); kind != reflect.Pointer && kind != reflect.Slice && kind != reflect.Map && kind != reflect.Interface {
			c.report(name, fmt.Errorf("changeset field %q cannot tell zero from unset; make it a *%s", field.Name, field.Type))
		}
	}
	return bind(c, name, manifest.Assignment, manifest.ScopeChangeset, assign(f, handler))
}

func assign[Set, In, Out any](f *form[Set], handler func(context.Context, *Set, In) (*Out, error)) server[In, Out] {
	return func(ctx context.Context, c *call[In, Out]) error {
		var set Set
		if v := reflect.ValueOf(&set).Elem(); v.Kind() == reflect.Map {
			v.Set(reflect.MakeMap(v.Type()))
		}
		return c.assign(ctx, func(ctx context.Context) (*Out, error) { return handler(ctx, &set, c.in) },
			func(view bson.Raw) (bson.Raw, error) {
				revived := document.Overlay(view, document.New(0).Null(deleted).Done())
				return f.apply(revived, &set, func(view bson.RawValue) error { return f.entity.Schema.CheckChangeset(view.Value) })
			})
	}
}

// assign runs the handler once, and applies its edit to each state that an attempt finds.
func (c *call[In, Out]) assign(ctx context.Context, handler func(context.Context) (*Out, error), edit func(view bson.Raw) (bson.Raw, error)) error {
	var out *Out
	var r run
	return c.settle(ctx, func(ctx context.Context) (ending, error) {
		if r.draft == nil {
			var err error
			r, err = c.run(ctx, nil, func(ctx context.Context) (err error) {
				out, err = handler(ctx)
				return err
			})
			if err != nil {
				return failed, err
			}
		}
		states, err := c.take(ctx)
		if err != nil {
			return final, err
		}
		state := states[0]
		if state.Doc == nil {
			return c.unwritten(ctx, states, c.notFound(state.ID))
		}
		if err := checkVersion(state, c.request.Version); err != nil {
			return c.unwritten(ctx, states, err)
		}
		if r.discarded {
			c.reply.Output, err = c.answer(out, state)
			return c.unwritten(ctx, states, err)
		}
		view, err := edit(viewOf(state.Doc))
		if err != nil {
			return c.unwritten(ctx, states, invalidEntity(state.ID, err))
		}
		return c.writeView(ctx, states, view, r, out)
	})
}

// writeView commits one entry's new view, and answers with out or else the new state.
func (c *call[In, Out]) writeView(ctx context.Context, states []*commit.State, view bson.Raw, r run, out *Out) (ending, error) {
	change, err := c.successor(states[0], view, c.engine.Now())
	if err != nil {
		return c.unwritten(ctx, states, err)
	}
	reply, err := c.answer(out, change.After)
	if err != nil {
		return c.unwritten(ctx, states, err)
	}
	var rewrite codec.Rewrite
	if out == nil {
		rewrite = asEntity[Out]()
	}
	return c.write(ctx, states, []commit.Change{change}, r, reply, rewrite)
}

func (c *call[In, Out]) answer(out *Out, state *commit.State) (reply Out, err error) {
	if out != nil {
		return *out, nil
	}
	if err := c.operation.replies.Decode(document.Value(viewOf(state.Doc)), &reply); err != nil {
		return reply, fmt.Errorf("%s: the handler gave no output, and the entity does not fit its reply's type: %w", c.fullName, err)
	}
	return reply, nil
}

// asEntity gives a reply that is an entity the shape of a view, whatever its Go type made of it.
func asEntity[Out any]() codec.Rewrite {
	t := reflect.TypeFor[Out]()
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return codec.Rewrite{}
	}
	return codec.Rewrite{Type: t, Document: func(doc bson.Raw) bson.Raw { return viewOf(doc) }}
}

// apply sets the fields of a changeset on a view. Inside them, what Set's types do not know is kept.
func (f *form[Set]) apply(view bson.Raw, set *Set, check func(bson.RawValue) error) (bson.Raw, error) {
	encoded, err := f.encode(set, codec.KeepEmpty)
	if err != nil {
		return nil, err
	}
	isMap := reflect.TypeFor[Set]().Kind() == reflect.Map
	changes := document.New(len(encoded))
	for name, value := range document.Members(encoded) {
		if !isSystem(string(name)) && (isMap || value.Type != bson.TypeNull) {
			changes.Copy(name, value)
		}
	}
	changed := changes.Done()
	if isMap {
		// A map's nil is a null that was asked for, so the schema must take it.
		return document.Overlay(view, changed), check(document.Value(document.Overlay(f.tidy(view).Value, changed)))
	}
	var known Set
	if f.codec.Decode(document.Value(view), &known) == nil {
		if before, err := f.encode(&known, codec.KeepEmpty); err == nil {
			changed = document.Reapply(view, before, changed)
		}
	}
	return f.check(view, document.Overlay(view, changed), check)
}
