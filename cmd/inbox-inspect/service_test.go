package main_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/step"
)

const potsManifest = `
namespace: tea
name: pots
entity:
  associated: true
  properties: {balance: {type: integer}}
operations:
  charge: {once: 86400, concurrency: retry}
  subscribe: {once: true, concurrency: none, steps: true}
`

var sealingKey = bytes.Repeat([]byte{7}, 32)

type pot struct {
	Balance int64 `json:"balance"`
}

// service is a user of the library, which makes the records that the tests look at.
type service struct {
	*operation.Component
	charge    *operation.Operation[int64, pot]
	subscribe *operation.Operation[string, string]

	mu sync.Mutex
	// provider answers the second step, and keys are those that it was sent.
	provider func(context.Context) error
	keys     []string
}

func newService(db *mongo.Database, log zerolog.Logger) *service {
	s := &service{Component: operation.NewComponent(db, must(manifest.Parse([]byte(potsManifest))), operation.Config{
		Logger: log, Steps: step.Config{Keys: [][]byte{sealingKey}, SweepEvery: -1, ResumeAfter: time.Hour},
	})}
	s.charge = operation.Transition(s.Component, "charge", func(ctx context.Context, p *pot, cents int64) (pot, error) {
		p.Balance += cents
		return *p, outbox.Emit(ctx, "charged", p)
	})
	customer := step.New("customer", step.Provider{Window: 24 * time.Hour}, func(context.Context, string, string) (string, error) {
		return "cus_secret", nil
	})
	pay := step.New("pay", step.Provider{Window: 24 * time.Hour}, func(ctx context.Context, key, _ string) (string, error) {
		s.mu.Lock()
		s.keys = append(s.keys, key)
		provider := s.provider
		s.mu.Unlock()
		return "paid", provider(ctx)
	})
	s.subscribe = operation.Transition(s.Component, "subscribe", func(ctx context.Context, p *pot, plan string) (string, error) {
		id, err := customer.Do(ctx, plan)
		if err != nil {
			return "", err
		}
		p.Balance++
		return pay.Do(ctx, id)
	}).Path(customer, pay)
	return s
}

func (s *service) answer(provider func(context.Context) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.provider = provider
}

func with(err error) func(context.Context) error { return func(context.Context) error { return err } }

func request(id string) operation.Request { return operation.Request{ID: chain.ID(id), Entry: "pot-1"} }

// service ACTION ARG has the library do something in the script's database.
func (w *world) service(ts *testscript.TestScript, args []string) {
	ctx := context.Background()
	if w.pots == nil {
		w.pots = newService(w.db, zerolog.Nop())
		ts.Check(w.pots.Start(ctx))
		ts.Defer(func() { _ = w.pots.Stop(ctx) })
		ts.Setenv("KEY", hex.EncodeToString(sealingKey))
	}
	s := w.pots
	switch action, arg := args[0], args[1]; action {
	case "charge":
		must(s.charge.Call(ctx, request(arg), 500))
	case "relay":
		w.relay(ts, arg == "rejecting")
	case "shapes":
		ts.Check(os.WriteFile(ts.MkAbs(arg), must(s.StepShapes()), 0o600))
	case "park", "doubt":
		s.answer(with(map[string]error{"park": step.ErrFaultReplayed, "doubt": errors.New("timed out")}[action]))
		if _, err := s.subscribe.Call(ctx, request(arg), "gold_secret"); !errors.Is(err, step.ErrParked) && !errors.Is(err, step.ErrInDoubt) {
			ts.Fatalf("the call ended with %v", err)
		}
		ts.Setenv("SENT", s.keys[len(s.keys)-1])
	case "sweep":
		s.answer(with(nil))
		ts.Check(s.SweepSteps(ctx))
		ts.Setenv(arg, s.keys[len(s.keys)-1])
	case "hang":
		reached, release := make(chan struct{}), make(chan struct{})
		ts.Defer(func() { close(release) })
		s.answer(func(context.Context) error { close(reached); <-release; return nil })
		go func() { _, _ = s.subscribe.Call(ctx, request(arg), "gold") }()
		<-reached
	default:
		ts.Fatalf("unknown action %q", action)
	}
}

// relay makes one pass, prints the events that it published, and leaves in $EVENT the last that it met.
func (w *world) relay(ts *testscript.TestScript, rejecting bool) {
	var met []outbox.Event // all of one entry, so they come one at a time
	relay := must(outbox.NewRelay(w.pots.Component, outbox.PublisherFunc(func(_ context.Context, e outbox.Event) error {
		if met = append(met, e); rejecting {
			return fmt.Errorf("%w by amqp://guest:%s@broker/", outbox.ErrRejected, password)
		}
		return nil
	}), outbox.Config{}))
	published, err := relay.Pass(context.Background())
	if !rejecting {
		ts.Check(err)
	}
	for i, e := range met {
		if ts.Setenv("EVENT", e.ID); i < published {
			fmt.Fprintln(ts.Stdout(), e.ID, string(e.Payload))
		}
	}
}
