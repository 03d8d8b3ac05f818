// Package holders keeps steps, providers and handlers in all the usual places.
// Each handler makes an unkeyed step beside a keyed one where that can be known.
package holders

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"example.test/shop/pay"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

type Account struct{}

func send(_ context.Context, _, request string) (string, error) { return request, nil }

func Locals(c *operation.Component) {
	provider := step.Provider{Window: time.Hour}
	charge := step.New("charge", provider, send)
	provider = pay.Messages
	text := step.New("text", provider, send)
	operation.Transition(c, "locals", func(ctx context.Context, _ *Account, in string) (string, error) {
		charge.Do(ctx, in)
		return text.Do(ctx, in) // want unkeyed step "text" takes no key
	})
}

type Service struct {
	charge *pay.Step
	steps  struct{ text, late *pay.Step }
}

func NewService(payments, messages step.Provider) (*Service, error) {
	if payments.Window < 0 {
		return nil, operation.ErrInvalid
	}
	s := &Service{charge: step.New("charge", payments, send)}
	s.steps.text = step.New("text", messages, send)
	s.finish()
	return s, nil
}

func (s *Service) finish() { s.steps.late = pay.Text }

func (s *Service) handle(ctx context.Context, _ *Account, in string) (string, error) {
	s.charge.Do(ctx, in)
	s.steps.late.Do(ctx, in)        // want unkeyed
	return s.steps.text.Do(ctx, in) // want unkeyed
}

func Constructed(c *operation.Component) {
	s, _ := NewService(pay.Payments, pay.Messages)
	operation.Transition(c, "constructed", s.handle)
}

// Injected is made by a framework, so its constructor is never seen to be called.
type Injected struct{ charge, text *pay.Step }

func NewInjected() Injected { return Injected{charge: pay.Charge, text: pay.Text} }

func (s Injected) Bind(c *operation.Component) {
	operation.Transition(c, "injected", func(ctx context.Context, _ *Account, in string) (string, error) {
		s.charge.Do(ctx, in)
		return s.text.Do(ctx, in) // want unkeyed
	})
}

type handler func(context.Context, *Account, string) (string, error)

func pair(first, second *pay.Step) handler {
	return func(ctx context.Context, _ *Account, in string) (string, error) {
		first.Do(ctx, in)
		return second.Do(ctx, in) // want unkeyed operation "mixed"
	}
}

func logged(next handler) handler {
	return func(ctx context.Context, a *Account, in string) (string, error) { return next(ctx, a, in) }
}

func bind(c *operation.Component, name string, h handler) { operation.Transition(c, name, logged(h)) }

func Parameters(c *operation.Component) {
	bind(c, "keyed", pair(pay.Charge, pay.Refund))
	bind(c, "mixed", pair(pay.Charge, pay.Text))
}

type (
	doer interface {
		Do(context.Context, string) (string, error)
	}
	notifier   interface{ notify(context.Context) }
	texter     struct{ doer doer }
	box[T any] struct{ step *step.Step[T, T] }
)

func (t texter) notify(ctx context.Context) { t.doer.Do(ctx, "") } // want unkeyed

func (b *box[T]) handle(ctx context.Context, _ *Account, in T) (T, error) {
	pay.Charge.Do(ctx, "")
	return b.step.Do(ctx, in) // want unkeyed
}

func Abstracted(c *operation.Component) {
	var n notifier = texter{pay.Text}
	operation.Transition(c, "interface", func(ctx context.Context, _ *Account, in string) (string, error) {
		n.notify(ctx)
		return pay.Charge.Do(ctx, in)
	})
	operation.Transition(c, "generic", (&box[string]{pay.Text}).handle)
}

// Nothing can be known of these.
func Unknown(c *operation.Component, given step.Provider, settings []byte, byName map[string]*pay.Step, live bool) {
	decoded := struct{ Provider step.Provider }{pay.Messages}
	json.Unmarshal(settings, &decoded)
	either := pay.Messages
	if live {
		either = pay.Payments
	}
	replaced := pay.Text
	sync.OnceFunc(func() { replaced = pay.Charge })()
	a, b, d := step.New("a", given, send), step.New("b", decoded.Provider, send), step.New("d", either, send)
	operation.Transition(c, "unknown", func(ctx context.Context, _ *Account, in string) (string, error) {
		a.Do(ctx, in)
		b.Do(ctx, in)
		d.Do(ctx, in)
		replaced.Do(ctx, in)
		byName[in].Do(ctx, in)
		return pay.Charge.Do(ctx, in)
	})
}
