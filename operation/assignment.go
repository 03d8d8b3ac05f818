package operation

import (
	"context"
	"fmt"
	"reflect"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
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
	return func(ctx context.Context, c *invocation[In, Out]) error {
		var set Set
		return c.assign(ctx,
			func(ctx context.Context) (*Out, error) {
				v := reflect.ValueOf(&set).Elem()
				if v.SetZero(); v.Kind() == reflect.Map {
					v.Set(reflect.MakeMap(v.Type()))
				}
				return handler(ctx, &set, c.in)
			},
			func(view bson.Raw) (bson.Raw, error) {
				revived := document.Overlay(view, document.New(0).Null(deleted).Done())
				return f.apply(revived, false, &set, func(view bson.RawValue) error { return f.entity.Schema.CheckChangeset(view.Value) })
			})
	}
}

// assign applies the handler's edit to each state that a run finds. The handler has
// not seen that state, so it runs only once, unless it read tracked documents.
func (c *invocation[In, Out]) assign(ctx context.Context, handler func(context.Context) (*Out, error), edit func(view bson.Raw) (bson.Raw, error)) error {
	var out *Out
	var handled *call.Run
	var handlerErr error
	return c.execute(ctx, c.ids, func(ctx context.Context, run *call.Run) (reply Out, err error) {
		if handled == nil || handled.UsedDocuments() {
			handled, handlerErr = run, c.handle(ctx, run, func(ctx context.Context) error {
				out, err = handler(ctx)
				return err
			})
		}
		if run.Inherit(handled); handlerErr != nil {
			return reply, handlerErr
		}
		states, err := c.take(ctx, run)
		if err != nil {
			return reply, err
		}
		state := states[0]
		if state.Doc == nil {
			return reply, c.notFound(state.ID)
		}
		if err := c.checkState(state, c.request.Version); err != nil {
			return reply, err
		}
		if run.Discarded() {
			return c.answer(out, state)
		}
		view, err := edit(viewOf(state.Doc))
		if err != nil {
			return reply, invalidEntity(state.ID, err)
		}
		return c.writeView(ctx, run, state, view, out)
	})
}

// writeView adds one entry's new view to the commit, and answers with out or else the new state.
func (c *invocation[In, Out]) writeView(ctx context.Context, run *call.Run, state *entryState, view bson.Raw, out *Out) (reply Out, err error) {
	next, err := c.successor(state, view, false, c.service.Now())
	if err == nil {
		err = c.change(ctx, run, next)
	}
	if err != nil {
		return reply, err
	}
	if out == nil && !c.operation.replyLayout.ownID {
		run.Rewrite = asEntity[Out]()
	}
	return c.answer(out, next)
}

func (c *invocation[In, Out]) answer(out *Out, state *entryState) (reply Out, err error) {
	if out != nil {
		return *out, nil
	}
	view, err := c.operation.replyLayout.show(state, viewOf(state.Doc))
	if err != nil {
		return reply, err
	}
	if err := c.operation.replies.Decode(document.Value(view), &reply); err != nil {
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

// apply sets the fields of a changeset on a view. They keep their stored types,
// and inside them, what Set's types do not know is kept.
func (f *form[Set]) apply(view bson.Raw, fresh bool, set *Set, check func(bson.RawValue) error) (bson.Raw, error) {
	if err := f.shape.CheckNames(view); err != nil {
		return nil, err
	}
	encoded, err := f.encode(set, codec.KeepEmpty, nil)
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
	changed, err := f.inStoredForm(view, fresh, changes.Done())
	if err != nil {
		return nil, err
	}
	if isMap {
		// A map's nil is a null that was asked for, so the schema must take it.
		return document.Overlay(view, changed), check(document.Value(document.Overlay(f.tidy(view).Value, changed)))
	}
	return f.check(view, document.Overlay(view, changed), check)
}

// inStoredForm merges each change with the value that it replaces, if Set can read that.
func (f *form[Set]) inStoredForm(view bson.Raw, fresh bool, changes bson.Raw) (bson.Raw, error) {
	replaced := document.Only(view, changes)
	var known Set
	if f.codec.Decode(document.Value(replaced), &known) != nil {
		return changes, nil
	}
	before, err := f.encode(&known, codec.KeepEmpty, replaced)
	if err != nil {
		return nil, err
	}
	if fresh {
		replaced = withGoNumbers(replaced, before)
	}
	return document.Reapply(replaced, before, changes, f.shape)
}
