package limits_test

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

const potsManifest = `
namespace: tea
name: pots
entity:
  associated: true
  properties:
    text: {type: string}
    lines: {type: array, items: {type: object, properties: {cents: {type: integer}}}}
operations:
  change: {once: true, concurrency: none}
  pay: {once: true, steps: true, concurrency: none}
  echo:
    concurrency: retry
    once: true
    input:
      properties:
        text: {type: string}
        lines: {type: array, items: {type: object, properties: {cents: {type: integer}, unit: {default: kg}}}}
        distinct: {type: array, uniqueItems: true}
        rule: {$ref: "#/$defs/rule"}
      $defs:
        rule:
          oneOf:
            - {type: integer}
            - {type: object, properties: {op: {const: all}, of: {items: {$ref: "#/$defs/rule"}}}}
            - {type: object, properties: {op: {const: any}, of: {items: {$ref: "#/$defs/rule"}}}}
`

type (
	object = map[string]any
	// script is what a handler does. Its result is the reply.
	script = func(context.Context) (any, error)
)

type Line struct {
	ID    string `json:"id,omitempty"`
	Note  string `json:"note,omitempty"`
	Cents int    `json:"cents"`
}

// Pot knows less of a line than is stored, so an edited list has to be traced.
type Pot struct {
	Text  string `json:"text"`
	Lines []Line `json:"lines"`
}

// Payment is the input of the operation with steps.
type Payment struct {
	Text string
	Run  script `json:"-"`
}

// pots has an operation for each way of bringing something large.
type pots struct {
	testing.TB
	*operation.Component
	box       *inbox.Box
	change    *operation.Operation[func(object), struct{}]
	edit      *operation.Operation[func(*Pot), struct{}]
	changeAll *operation.Operation[script, any]
	run       *operation.Operation[script, any]
	pay       *operation.Operation[Payment, any]
	echo      *operation.Operation[any, any]
}

func start(t testing.TB) *pots {
	db := oncetest.Database(t)
	m, err := manifest.Parse([]byte(potsManifest))
	require.NoError(t, err)
	c := operation.NewComponent(db, m, operation.Config{Steps: step.Config{Keys: [][]byte{bytes.Repeat([]byte{1}, 32)}, SweepEvery: -1}})
	p := &pots{TB: t, Component: c}
	p.change = operation.Transition(c, "change", func(_ context.Context, pot *object, change func(object)) (struct{}, error) {
		change(*pot)
		return struct{}{}, nil
	})
	p.edit = operation.Transition(c, "edit", func(_ context.Context, pot *Pot, edit func(*Pot)) (struct{}, error) {
		edit(pot)
		return struct{}{}, nil
	})
	p.changeAll = operation.TransitionOfEntries(c, "changeAll", func(ctx context.Context, all []*Pot, run script) (any, error) {
		for _, pot := range all {
			pot.Text = string(chain.New())
		}
		return run(ctx)
	})
	p.run = operation.StatelessEffect(c, "run", func(ctx context.Context, run script) (any, error) { return run(ctx) })
	p.pay = operation.Transition(c, "pay", func(ctx context.Context, _ *Pot, in Payment) (any, error) { return in.Run(ctx) })
	p.echo = operation.Transition(c, "echo", func(_ context.Context, _ *Pot, in any) (any, error) { return in, nil })
	eventtest.Start(t, c)
	p.box, err = inbox.Open(t.Context(), db.Collection("orders"), inbox.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.box.Close(context.Background())) })
	return p
}

// do makes a new call to the one pot.
func do[In, Out any](p *pots, op *operation.Operation[In, Out], in In) error {
	_, err := op.Call(p.Context(), operation.Request{ID: chain.New(), Entry: "pot"}, in)
	return err
}

func (p *pots) effect(run script) error {
	_, err := p.run.Call(p.Context(), operation.Request{ID: chain.New()}, run)
	return err
}

func (p *pots) once(id chain.ID, reply any) error {
	_, err := inbox.Once(p.Context(), p.box, "place", id, func(context.Context) (any, error) { return reply, nil })
	return err
}

// steps makes a run with an input, in which each of the steps sends request and gets answer.
func (p *pots) steps(input string, changing, reads int, request, answer any) error {
	send := func(context.Context, string, any) (any, error) { return answer, nil }
	change, read := step.New("change", step.Provider{Window: time.Hour}, send), step.New("read", step.Provider{ReadOnly: true}, send)
	return do(p, p.pay, Payment{input, times(changing+reads, func(ctx context.Context, i int) (err error) {
		if i < changing {
			_, err = change.Do(ctx, request)
		} else {
			_, err = read.Do(ctx, request)
		}
		return err
	})})
}

var route = gateway.Config{Anonymous: true, CompareInput: true, Entry: func(*http.Request) string { return "pot" }}

// post returns a function that sends body to the operation echo, and fails unless the answer has the status.
func (p *pots) post(body string, status int) func() error {
	handler, err := gateway.Handler(p.echo, route)
	require.NoError(p, err)
	return func() error { return serve(handler, body, nil, status) }
}

// guard is post for a handler behind the middleware.
func (p *pots) guard(body string, header http.Header, handler http.HandlerFunc, status int) func() error {
	once, err := gateway.Middleware(p.box, gateway.Config{Anonymous: true, CompareInput: true})
	require.NoError(p, err)
	return func() error { return serve(once(handler), body, header, status) }
}

func serve(handler http.Handler, body string, header http.Header, status int) error {
	r, w := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body)), httptest.NewRecorder()
	if header != nil {
		r.Header = header
	}
	r.Header.Set("Content-Type", "application/json")
	r.Header.Set(gateway.KeyHeader, string(chain.New()))
	if handler.ServeHTTP(w, r); w.Code != status {
		return fmt.Errorf("status %d: %.300s", w.Code, w.Body)
	}
	return nil
}

func times(n int, each func(ctx context.Context, i int) error) script {
	return func(ctx context.Context) (_ any, err error) {
		for i := 0; i < n && err == nil; i++ {
			err = each(ctx, i)
		}
		return nil, err
	}
}

func text(n int) string { return strings.Repeat("x", n) }

func list[T any](n int, item func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = item(i)
	}
	return items
}

// joined formats a part for each i below n, with i and i+1 as its arguments.
func joined(n int, format, separator string) string {
	return strings.Join(list(n, func(i int) string { return fmt.Sprintf(format+"%.0[3]s", i, i+1, "") }), separator)
}

func fields(n int) object {
	all := object{}
	for i := range n {
		all["f"+strconv.Itoa(i)] = i
	}
	return all
}

// nested has a hundred fields at each level.
func nested(depth int) (value any) {
	for range depth {
		level := fields(100)
		level["inner"], value = value, level
	}
	return value
}

func wrapped(depth int, before, core, after string) string {
	return strings.Repeat(before, depth) + core + strings.Repeat(after, depth)
}
