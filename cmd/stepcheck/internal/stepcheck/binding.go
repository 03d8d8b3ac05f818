package stepcheck

import (
	"fmt"
	"maps"
	"slices"

	"github.com/oncebox/oncebox/cmd/stepcheck/internal/stepcheck/outline"
)

// binding is a call that gives Oncebox a handler.
type binding struct {
	binder
	call               ref
	name               string // empty if it is not known
	component, handler ref
}

func (b *binding) String() string {
	if b.name == "" {
		return "the operation"
	}
	return fmt.Sprintf("operation %q", b.name)
}

// bindingOf returns nil unless t binds a handler.
func (c *checker) bindingOf(call ref, t target) *binding {
	kind, ok := binders[t.id]
	if !ok {
		return nil
	}
	b := &binding{binder: kind, call: call, component: t.args[0], handler: t.args[len(t.args)-1]}
	if kind.nameAt > 0 {
		b.name = c.search().text(t.args[kind.nameAt])
	}
	return b
}

// checkBindings starts from each of the package's functions, so that a binding
// in a helper is seen with the name, handler and steps that each caller gives it.
func (c *checker) checkBindings(funcs []*outline.Func) {
	leads := c.reaching(slices.Collect(maps.Keys(binders)))
	var budget int
	var descend func(*frame)
	descend = func(f *frame) {
		for at, node := range f.Nodes {
			if node.Kind != outline.Call {
				continue
			}
			if budget--; budget < 0 {
				return
			}
			call := ref{f, at}
			t := c.search().called(call)
			if b := c.bindingOf(call, t); b != nil {
				c.check(b)
			} else if _, active := f.activation(t.id); leads[t.id] && active == 0 {
				if callee := c.enter(call, t); callee != nil {
					descend(callee)
				}
			}
		}
	}
	for _, f := range funcs {
		if budget = MaxBlocks; leads[f.ID] {
			descend(c.roots[f.ID])
		}
	}
}

func (c *checker) check(b *binding) {
	if t := c.search().function(b.handler, nil); t.id == stepDo {
		k := c.newWalk(b, b.call.frame)
		k.first = &made{step: c.search().step(t.args[0]), call: b.call}
		k.checkDeclared()
	} else if handler := c.enterCallback(b.call, b.handler); handler != nil {
		k := c.newWalk(b, handler)
		exits := k.function(handler, way{})
		k.checkDeclared()
		k.checkLateFailures(exits)
	}
}

// enterCallback returns the frame of a function that Oncebox calls because of call, or nil if it is not known.
func (p *program) enterCallback(call, function ref) *frame {
	return p.enter(call, p.search().function(function, nil))
}
