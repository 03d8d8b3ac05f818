package formats_test

import (
	"bytes"
	"context"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/step"
)

const potsManifest = `
namespace: tea
name: pots
entity:
  associated: true
  properties:
    balance: {type: integer}
    filled: {type: string, format: date-time}
    parcel: {type: string}
  blank: {balance: 0}
operations:
  fill: {once: true, concurrency: retry}
  order: {once: true, steps: true, concurrency: retry}
`

type Pot struct {
	ID      string    `json:"id"`
	Balance int64     `json:"balance"`
	Filled  time.Time `json:"filled,omitzero"`
	Parcel  string    `json:"parcel,omitempty"`
	Version int64     `json:"VERSION"`
}

type Order struct {
	Card  string `json:"card"`
	Cents int64  `json:"cents"`
}

// Invoice has a field for each way in which a value is stored.
type Invoice struct {
	Number string         `json:"number"`
	Cents  int64          `json:"cents"`
	Rate   float64        `json:"rate"`
	Paid   bool           `json:"paid"`
	Due    time.Time      `json:"due"`
	Serial *big.Int       `json:"serial"`
	Stamp  []byte         `json:"stamp"`
	Lines  []string       `json:"lines"`
	Taxes  map[string]int `json:"taxes"`
	Note   *string        `json:"note"`
}

var (
	teatime = time.Date(2026, time.March, 1, 17, 0, 0, 0, time.UTC)
	order   = Order{Card: "card-4242", Cents: 500}
	invoice = Invoice{
		Number: "№ 7", Cents: 1<<53 + 1, Rate: 0.25, Paid: true, Due: teatime.Add(time.Millisecond),
		Serial: new(big.Int).Exp(big.NewInt(7), big.NewInt(60), nil), Stamp: []byte{0, 255},
		Lines: []string{"green", "black"}, Taxes: map[string]int{"$vat.reduced": 7},
	}
)

// service is the program that wrote the dumps, and that is upgraded on them.
type service struct {
	t          *testing.T
	pots       *operation.Component
	box        *inbox.Box
	fill       *operation.Operation[int64, Pot]
	order      *operation.Operation[Order, string]
	observe    *operation.Operation[struct{}, Pot]
	terminate  *operation.Operation[struct{}, struct{}]
	route      http.Handler
	bank, post *oncetest.Provider[Order, string]
	// runs counts those of the handlers that make no steps.
	runs atomic.Int64
}

func startService(t *testing.T, db *mongo.Database) *service {
	t.Helper()
	m, err := manifest.Parse([]byte(potsManifest))
	require.NoError(t, err)
	s := &service{t: t, pots: operation.NewComponent(db, m, operation.Config{
		Retention: 24 * time.Hour,
		Steps:     step.Config{Keys: [][]byte{bytes.Repeat([]byte{1}, 32)}, Application: "tea", SweepEvery: -1},
	})}
	s.observe = operation.Default[struct{}, Pot](s.pots, "observe")
	s.terminate = operation.Default[struct{}, struct{}](s.pots, "terminate")
	s.fill = operation.Transition(s.pots, "fill", func(ctx context.Context, pot *Pot, cents int64) (Pot, error) {
		s.runs.Add(1)
		pot.Balance, pot.Filled = pot.Balance+cents, teatime
		return *pot, outbox.Emit(ctx, "filled", map[string]int64{"balance": pot.Balance})
	})
	s.bindOrder()
	eventtest.Start(t, s.pots)

	s.box, err = inbox.Open(t.Context(), db.Collection("invoices"), inbox.Config{Retention: 24 * time.Hour})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.box.Close(context.Background())) })
	once, err := gateway.Middleware(s.box, gateway.Config{Caller: func(*http.Request) string { return "shop" }, CompareInput: true})
	require.NoError(t, err)
	s.route = once(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		s.runs.Add(1)
		w.Header().Set("Location", "/invoices/8")
		w.WriteHeader(http.StatusCreated)
		_, _ = w.Write([]byte("invoice 8\xff"))
	}))
	return s
}

func (s *service) bindOrder() {
	s.bank = oncetest.NewProvider(func(Order) (string, error) { return "charge-1", nil })
	s.post = oncetest.NewProvider(func(Order) (string, error) { return "parcel-1", nil })
	charge := step.New("charge", step.Provider{Window: 24 * time.Hour}, s.bank.Send)
	ship := step.New("ship", step.Provider{Window: 24 * time.Hour}, s.post.Send)
	s.order = operation.Transition(s.pots, "order", func(ctx context.Context, pot *Pot, in Order) (string, error) {
		paid, err := charge.Do(ctx, in)
		if err != nil {
			return "", err
		}
		pot.Parcel, err = ship.Do(ctx, in)
		return paid + " " + pot.Parcel, err
	})
}

func request(name, pot string) operation.Request {
	return operation.Request{ID: chain.Of(name), Entry: pot}
}

func (s *service) fillCompared(cents int64) (Pot, error) {
	compared := request("compared", "green")
	compared.CompareInput = true
	return s.fill.Call(s.t.Context(), compared, cents)
}

func (s *service) issue() (Invoice, error) {
	return inbox.Once(s.t.Context(), s.box, "issue", chain.Of("invoice"), func(context.Context) (Invoice, error) {
		s.runs.Add(1)
		return invoice, nil
	})
}

func (s *service) postInvoice(body string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(s.t.Context(), http.MethodPost, "/invoices", strings.NewReader(body))
	r.Header.Set(gateway.KeyHeader, "key-8")
	w := httptest.NewRecorder()
	s.route.ServeHTTP(w, r)
	return w
}

func (s *service) relay(publisher outbox.Publisher) error {
	_, err := eventtest.NewRelay(s.t, s.pots, publisher, outbox.Config{}).Pass(s.t.Context())
	return err
}
