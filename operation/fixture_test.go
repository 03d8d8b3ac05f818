package operation_test

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

const potsManifest = `
namespace: tea
name: pots
entity:
  associated: true
  properties:
    balance: {type: integer, maximum: 1000000000}
    label: {type: string}
  blank: {balance: 0}
operations:
  add: &add
    once: true
    concurrency: retry
    errors: [INSUFFICIENT_FUNDS]
    input:
      type: object
      properties:
        cents: {type: integer, maximum: 2000000000}
  addOrLose: {<<: *add, concurrency: none}
  addUnguarded: {<<: *add, once: false}
  addForADay: {<<: *add, once: 86400}
`

type Pot struct {
	ID      string `json:"id"`
	Version int64  `json:"VERSION"`
	Balance int64  `json:"balance"`
	Label   string `json:"label,omitempty"`
}

// Add changes a pot. Then, if set, runs inside the handler after the change.
type Add struct {
	Cents int64  `json:"cents"`
	Label string `json:"label,omitempty"`

	Then func(context.Context, *Pot) error `json:"-"`
}

var errInsufficient = operation.Refuse("INSUFFICIENT_FUNDS")

// pots is one instance of the component that most tests use.
type pots struct {
	*operation.Component
	add, addOrLose, addUnguarded, addForADay *operation.Operation[Add, Pot]
	observe                                  *operation.Operation[struct{}, Pot]
	runs                                     atomic.Int64
}

func bindPots(db *mongo.Database, m *manifest.Manifest, config operation.Config) *pots {
	p := &pots{Component: operation.NewComponent(db, m, config)}
	handler := func(ctx context.Context, pot *Pot, in Add) (Pot, error) {
		p.runs.Add(1)
		if pot.Balance+in.Cents < 0 {
			return Pot{}, errInsufficient
		}
		pot.Balance += in.Cents
		if in.Label != "" {
			pot.Label = in.Label
		}
		if in.Then != nil {
			err := in.Then(ctx, pot)
			return *pot, err
		}
		return *pot, nil
	}
	p.add = operation.Transition(p.Component, "add", handler)
	p.addOrLose = operation.Transition(p.Component, "addOrLose", handler)
	p.addUnguarded = operation.Transition(p.Component, "addUnguarded", handler)
	p.addForADay = operation.Transition(p.Component, "addForADay", handler)
	p.observe = operation.Default[struct{}, Pot](p.Component, "observe")
	return p
}

func startPots(t *testing.T, db *mongo.Database) *pots {
	t.Helper()
	p := bindPots(db, parse(t, potsManifest), operation.Config{})
	start(t, p.Component)
	return p
}

// startProxiedPots returns an instance whose traffic passes through a proxy.
func startProxiedPots(t *testing.T, db *mongo.Database) (*pots, *wire.Proxy) {
	t.Helper()
	proxy := must(wire.Start(oncetest.URI(t)))
	t.Cleanup(proxy.Close)
	return startPots(t, oncetest.Connect(t, db, proxy.Options())), proxy
}

func parse(t *testing.T, text string) *manifest.Manifest {
	t.Helper()
	m, err := manifest.Parse([]byte(text))
	ok(t, err)
	return m
}

func component(t *testing.T, db *mongo.Database, text string) *operation.Component {
	t.Helper()
	return operation.NewComponent(db, parse(t, text), operation.Config{})
}

func start(t *testing.T, c *operation.Component) {
	t.Helper()
	ok(t, c.Start(t.Context()))
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		if err := c.Stop(ctx); err != nil {
			t.Errorf("stop: %v", err)
		}
	})
}

// on is a new call to an entry.
func on(entry string) operation.Request { return operation.Request{ID: chain.New(), Entry: entry} }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func stored(t *testing.T, db *mongo.Database, collection, id string) bson.Raw {
	t.Helper()
	doc, err := db.Collection(collection).FindOne(t.Context(), bson.D{{Key: "_id", Value: id}}).Raw()
	ok(t, err)
	return doc
}

func balance(t *testing.T, db *mongo.Database, id string) int64 {
	t.Helper()
	return stored(t, db, "tea_pots", id).Lookup("balance").AsInt64()
}

func count(t *testing.T, db *mongo.Database, collection string) int64 {
	t.Helper()
	n, err := db.Collection(collection).CountDocuments(t.Context(), bson.D{})
	ok(t, err)
	return n
}

func insert(t *testing.T, db *mongo.Database, collection, extendedJSON string) {
	t.Helper()
	var doc bson.D
	ok(t, bson.UnmarshalExtJSON([]byte(extendedJSON), false, &doc))
	_, err := db.Collection(collection).InsertOne(t.Context(), doc)
	ok(t, err)
}

type result[T any] struct {
	reply T
	err   error
}

// together makes n calls at once.
func together[T any](n int, call func(i int) (T, error)) []result[T] {
	results := make([]result[T], n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { results[i].reply, results[i].err = call(i) })
	}
	calls.Wait()
	return results
}

// later starts a call, and returns a function that waits for its result.
func later[T any](call func() (T, error)) func() (T, error) {
	wait := sync.OnceValues(call)
	go func() { _, _ = wait() }()
	return wait
}

// pause stops a handler's first run until it is resumed.
type pause struct {
	reached, resumed chan struct{}
	once             sync.Once
}

func newPause(t *testing.T) *pause {
	p := &pause{reached: make(chan struct{}), resumed: make(chan struct{})}
	t.Cleanup(p.resume)
	return p
}

func (p *pause) then(context.Context, *Pot) error {
	p.once.Do(func() { close(p.reached); <-p.resumed })
	return nil
}

func (p *pause) resume() {
	select {
	case <-p.resumed:
	default:
		close(p.resumed)
	}
}

// signal returns a hook, and a channel that is closed when a handler first gets to it.
func signal() (func(context.Context, *Pot) error, <-chan struct{}) {
	reached := make(chan struct{})
	announce := sync.OnceFunc(func() { close(reached) })
	return func(context.Context, *Pot) error { announce(); return nil }, reached
}

func chainOf(n int) chain.ID { return chain.Of(strconv.Itoa(n)) }
