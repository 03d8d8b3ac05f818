package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/schema"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/manifest"
)

// binding is what an operation is apart from its types.
type binding struct {
	*Component
	name, fullName string
	// declared has the type and scope of the handler, also where the manifest omits them.
	declared manifest.Operation
	window   time.Duration
	callable Callable
	// late marks a binding made after Start, which has not been checked.
	late bool
	// shape and resume are set if the operation declares `steps`.
	shape  steprecord.OperationShape
	resume steprun.Resumer
}

// server answers a call whose request has been checked.
type server[In, Out any] func(context.Context, *invocation[In, Out]) error

func bind[In, Out any](c *Component, name string, kind manifest.Type, scope manifest.Scope, serve server[In, Out]) *Operation[In, Out] {
	b := &binding{Component: c, name: name, fullName: c.manifest.ID() + "." + name}
	o := &Operation[In, Out]{binding: b, serve: serve, replyLayout: replyLayout[Out](c.manifest.Entity)}
	b.callable = o

	declared := c.manifest.Operations[name]
	if declared != nil {
		b.declared = *declared
	}
	if stated := b.declared; stated.Type == manifest.Unmanaged || stated.Scope == manifest.ScopeStream || scope == manifest.ScopeStream {
		c.report(name, errors.New("streams and unmanaged operations are not supported; leave it unbound"))
	} else if err := declared.CheckBinding(kind, scope); err != nil {
		c.report("", err)
	}
	b.declared.Name, b.declared.Type, b.declared.Scope = name, kind, scope
	if scope != manifest.ScopeNone && c.manifest.Entity == nil {
		c.report(name, fmt.Errorf("a %s over %s needs an entity, and the manifest declares none", kind, scope))
	}
	c.report(name, o.compile())
	c.report(name, o.compileSteps())

	c.mu.Lock()
	taken := c.bound(name) != nil
	if b.late = c.started.Load(); !b.late {
		c.bindings = append(c.bindings, b)
	}
	c.mu.Unlock()
	if taken {
		c.report(name, errors.New("it is bound twice"))
	}
	if name == "" || record.CheckKey("", name) != nil {
		c.report(name, fmt.Errorf("a name is 1 to %d bytes of UTF-8", record.MaxKey))
	}
	return o
}

func (o *Operation[In, Out]) compile() (err error) {
	b := o.binding
	// An input is encoded only to be checked or compared.
	if o.inputs, o.inputErr = codec.For[In](&b.inspected); b.declared.Input != nil {
		err = cmp.Or(o.inputErr, checkNames("input", b.declared.Input, o.inputs.Fields()))
	}
	if kind := b.declared.Type; kind == manifest.Transition || kind == manifest.Assignment {
		var replyErr error
		o.replies, replyErr = codec.For[Out](&b.stored)
		err = errors.Join(err, replyErr)
	}
	return err
}

// checkNames catches a field that was meant for a property but misses it by case, and so would go unchecked.
func checkNames(what string, s *schema.Schema, fields []codec.Field) error {
	// A type and its schema may both refer to themselves.
	type pairing struct {
		*schema.Schema
		codec.Field
	}
	seen := map[pairing]bool{}
	var check func(path string, s *schema.Schema, fields []codec.Field) error
	check = func(path string, s *schema.Schema, fields []codec.Field) (err error) {
		for _, field := range fields {
			property := cmp.Or(s.Property(field.Name), s.Property(field.JSONName))
			if property != nil && !seen[pairing{property, field}] {
				seen[pairing{property, field}] = true
				err = errors.Join(err, check(path+field.Name+".", property, field.Fields()))
			}
			meant := s.PropertyFold(field.Name)
			if property == nil && meant != "" && !slices.ContainsFunc(fields, func(f codec.Field) bool { return f.Name == meant }) {
				err = errors.Join(err, fmt.Errorf("the %s's Go field is named %q, and the manifest's property %q; tag it `json:%[3]q`", what, path+field.Name, meant))
			}
		}
		return err
	}
	return check("", s, fields)
}

// report keeps a problem for Start.
func (c *Component) report(operation string, problem error) {
	if problem == nil {
		return
	}
	if operation != "" {
		problem = fmt.Errorf("operation %q: %w", operation, problem)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.problems = append(c.problems, problem)
}

// bound runs under c.mu.
func (c *Component) bound(name string) *binding {
	if at := slices.IndexFunc(c.bindings, func(b *binding) bool { return b.name == name }); at >= 0 {
		return c.bindings[at]
	}
	return nil
}

// Forward binds an operation that the manifest declares with `forward` to the handler of its target.
// For one that forwards to a default operation, use [Default].
func Forward[In, Out any](target *Operation[In, Out], name string) *Operation[In, Out] {
	b := target.binding
	if declared := b.manifest.Operations[name]; declared == nil || declared.Forward != cmp.Or(b.declared.Forward, b.name) {
		b.report(name, fmt.Errorf("the manifest does not say that it forwards to %q", b.name))
	}
	o := bind(b.Component, name, b.declared.Type, b.declared.Scope, target.serve)
	o.noDefaults = target.noDefaults
	return o
}
