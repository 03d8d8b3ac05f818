package step_test

import (
	"bytes"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

const shopManifest = `
namespace: tea
name: shop
entity:
  associated: true
  properties:
    paid: {type: integer}
    receipt: {type: string}
  blank: {paid: 0}
operations:
  buy: {once: true, steps: true, concurrency: retry, errors: [SOLD_OUT]}
  buyOrLose: {once: true, steps: true, concurrency: none, errors: [SOLD_OUT]}
  touch: {concurrency: retry}
`

var (
	firstKey, secondKey = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)

	keyed       = step.Provider{Window: 24 * time.Hour}
	errDeclined = step.Fail("card_declined")
	errSoldOut  = operation.Refuse("SOLD_OUT")
)

type Account struct {
	ID      string `json:"id"`
	Paid    int64  `json:"paid"`
	Receipt string `json:"receipt,omitempty"`
}

type Order struct {
	Card  string `json:"card"`
	Cents int64  `json:"cents"`
	Note  string `json:"note,omitempty"`
}

type Receipt struct {
	Number string    `json:"number"`
	At     time.Time `json:"at"`
}

var order = Order{Card: "card-4242", Cents: 500}

// remote is a step and the fake behind it.
type remote struct {
	*step.Step[Order, Receipt]
	*oncetest.Provider[Order, Receipt]
}

func newRemote(name string, provider step.Provider) remote {
	var numbers atomic.Int64
	fake := oncetest.NewProvider(func(o Order) (Receipt, error) {
		if o.Card == "stolen" {
			return Receipt{}, fmt.Errorf("the bank said no: %w", &step.Failure{Code: "card_declined", Detail: "lost_card"})
		}
		return Receipt{fmt.Sprintf("receipt-%s-%d", name, numbers.Add(1)), time.Now()}, nil
	})
	return remote{step.New(name, provider, fake.Send), fake}
}

type handler func(context.Context, *Account, Order) (Account, error)

// paying is a handler that makes steps in order, and then takes the payment.
func paying(steps ...interface {
	Do(context.Context, Order) (Receipt, error)
}) handler {
	return func(ctx context.Context, account *Account, in Order) (Account, error) {
		for _, s := range steps {
			receipt, err := s.Do(ctx, in)
			if err != nil {
				return Account{}, err
			}
			account.Receipt += receipt.Number + " "
		}
		account.Paid += in.Cents
		return *account, nil
	}
}

// then is a handler that ends as end says once h has succeeded.
func (h handler) then(end func(context.Context) error) handler {
	return func(ctx context.Context, account *Account, in Order) (Account, error) {
		out, err := h(ctx, account, in)
		if err == nil {
			err = end(ctx)
		}
		return out, err
	}
}

// shop is one instance, and the one call that most tests make to it.
type shop struct {
	*operation.Component
	t              *testing.T
	db             *mongo.Database
	records        steprecord.Collection
	buy, buyOrLose *operation.Operation[Order, Account]
	touch          *operation.Operation[Order, Account]
}

const callID = "the-call"

var theCall = operation.Request{ID: callID, Entry: "ada"}

func bindShop(t *testing.T, db *mongo.Database, h handler, edits ...func(*operation.Config)) *shop {
	t.Helper()
	m, err := manifest.Parse([]byte(shopManifest))
	require.NoError(t, err)
	config := operation.Config{Steps: step.Config{Keys: [][]byte{firstKey}, SweepEvery: -1}}
	for _, edit := range edits {
		edit(&config)
	}
	s := &shop{Component: operation.NewComponent(db, m, config), t: t, db: db}
	s.buy = operation.Transition(s.Component, "buy", h)
	s.buyOrLose = operation.Transition(s.Component, "buyOrLose", h)
	s.touch = operation.Transition(s.Component, "touch", paying())
	return s
}

func openShop(t *testing.T, db *mongo.Database, h handler, edits ...func(*operation.Config)) *shop {
	t.Helper()
	return bindShop(t, db, h, edits...).start()
}

func (s *shop) start() *shop {
	s.t.Helper()
	require.NoError(s.t, s.Start(s.t.Context()))
	s.t.Cleanup(func() { require.NoError(s.t, s.Stop(context.Background())) })
	s.records = steprecord.Open(s.db, "tea_shop")
	return s
}

func withKeys(keys ...[]byte) func(*operation.Config) {
	return func(c *operation.Config) { c.Steps.Keys = keys }
}

func (s *shop) call() (Account, error) { return s.buy.Call(s.t.Context(), theCall, order) }

func (s *shop) fails(want error) error {
	s.t.Helper()
	_, err := s.call()
	require.ErrorIs(s.t, err, want)
	return err
}

func (s *shop) succeeds() Account {
	s.t.Helper()
	account, err := s.call()
	require.NoError(s.t, err)
	s.isFinished()
	return account
}

func (s *shop) isFinished() {
	s.t.Helper()
	require.Zero(s.t, s.count("tea_shop_steps"))
	require.EqualValues(s.t, 1, s.count("tea_shop_inbox"))
}

// isIn checks the call's record, and that the call has not committed.
func (s *shop) isIn(state steprecord.State) *steprecord.Run {
	s.t.Helper()
	run, err := s.records.Get(s.t.Context(), callID)
	require.NoError(s.t, err)
	require.Equal(s.t, state, run.State, run.Reason)
	require.Zero(s.t, s.count("tea_shop_inbox"))
	return run
}

func (s *shop) count(collection string) int64 {
	s.t.Helper()
	n, err := s.db.Collection(collection).CountDocuments(s.t.Context(), bson.D{})
	require.NoError(s.t, err)
	return n
}

// set edits the call's record, mostly to stand for time passing.
func (s *shop) set(field string, value any) {
	s.t.Helper()
	result, err := s.db.Collection("tea_shop_steps").UpdateOne(s.t.Context(), bson.M{"_id": callID}, bson.M{"$set": bson.M{field: value}})
	require.NoError(s.t, err)
	require.EqualValues(s.t, 1, result.MatchedCount)
}

func (s *shop) sweep() {
	s.t.Helper()
	require.NoError(s.t, s.SweepSteps(s.t.Context()))
}

func (s *shop) bump(ctx context.Context) error {
	_, err := s.touch.Call(ctx, operation.Request{ID: chain.New(), Entry: theCall.Entry}, Order{Cents: 1})
	return err
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

func later(call func() (Account, error)) func() (Account, error) {
	wait := sync.OnceValues(call)
	go func() { _, _ = wait() }()
	return wait
}

// pause stops the first who gets to it, until it is resumed.
type pause struct {
	reached, resumed chan struct{}
	taken            atomic.Bool
	resume           func()
	over             <-chan struct{}
}

func newPause(t *testing.T) *pause {
	p := &pause{reached: make(chan struct{}), resumed: make(chan struct{}), over: t.Context().Done()}
	p.resume = sync.OnceFunc(func() { close(p.resumed) })
	return p
}

func (p *pause) wait(context.Context) error {
	if !p.taken.Swap(true) {
		close(p.reached)
		select {
		case <-p.resumed:
		case <-p.over:
		}
	}
	return nil
}

// Do lets a pause stand among a handler's steps.
func (p *pause) Do(ctx context.Context, _ Order) (Receipt, error) { return Receipt{}, p.wait(ctx) }

// slow is a step whose first request pauses at the provider, after taking effect.
func (p *pause) slow(r remote, provider step.Provider) *step.Step[Order, Receipt] {
	return step.New(r.Declaration().Name, provider, func(ctx context.Context, key string, o Order) (Receipt, error) {
		defer func() { _ = p.wait(ctx) }()
		return r.Send(ctx, key, o)
	})
}
