package gateway_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/gateway"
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
    balance: {type: integer, maximum: 1000000}
    label: {type: string, maxLength: 5}
  blank: {balance: 0}
operations:
  add: &add
    description: Adds <b>cents</b>.
    once: true
    concurrency: none
    errors: [INSUFFICIENT_FUNDS]
    input:
      type: object
      properties:
        cents: {type: integer}
      required: [cents]
  addRetried: {<<: *add, concurrency: retry}
  addUnguarded: {<<: *add, once: false}
`

type Pot struct {
	ID      string `json:"id"`
	Balance int64  `json:"balance"`
	Label   string `json:"label,omitempty"`
}

type Add struct {
	Cents int64  `json:"cents"`
	Label string `json:"label,omitempty"`
}

type hook func(context.Context, *Pot) error

// pots is one instance of a service, behind a real server.
type pots struct {
	*httptest.Server
	component                     *operation.Component
	mux                           gateway.Mux
	add, addRetried, addUnguarded *operation.Operation[Add, Pot]
	observe                       *operation.Operation[struct{}, Pot]
	// then runs inside the handlers, after the change.
	then           atomic.Pointer[hook]
	runs, requests atomic.Int64
}

func userHeader(r *http.Request) string { return r.Header.Get("User") }

func signedIn() gateway.Config { return gateway.Config{Caller: userHeader} }

func startPots(t *testing.T) *pots { return startPotsOn(t, oncetest.Database(t)) }

func startPotsOn(t *testing.T, db *mongo.Database) *pots {
	t.Helper()
	p := &pots{component: operation.NewComponent(db, must(manifest.Parse([]byte(potsManifest))), operation.Config{})}
	add := func(ctx context.Context, pot *Pot, in Add) (Pot, error) {
		p.runs.Add(1)
		if pot.Balance += in.Cents; pot.Balance < 0 {
			return Pot{}, operation.Refuse("INSUFFICIENT_FUNDS")
		}
		pot.Label = in.Label
		if then := p.then.Load(); then != nil {
			return *pot, (*then)(ctx, pot)
		}
		return *pot, nil
	}
	p.add = operation.Transition(p.component, "add", add)
	p.addRetried = operation.Transition(p.component, "addRetried", add)
	p.addUnguarded = operation.Transition(p.component, "addUnguarded", add)
	p.observe = operation.Default[struct{}, Pot](p.component, "observe")
	assign := operation.Default[map[string]any, Pot](p.component, "assign")
	ok(t, p.component.Start(t.Context()))
	t.Cleanup(func() { ok(t, p.component.Stop(context.Background())) })

	ok(t, p.mux.Operation("POST /pots/{id}", p.add, signedIn()))
	ok(t, p.mux.Operation("POST /pots/{id}/retried", p.addRetried, signedIn()))
	ok(t, p.mux.Operation("POST /pots/{id}/unguarded", p.addUnguarded, gateway.Config{}))
	ok(t, p.mux.Operation("GET /pots/{id}", p.observe, gateway.Config{}))
	ok(t, p.mux.Operation("PATCH /pots/{id}", assign, gateway.Config{}))
	p.Server = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p.requests.Add(1)
		p.mux.ServeHTTP(w, r)
	}))
	return p
}

func (p *pots) inHandler(then hook) { p.then.Store(&then) }

func (p *pots) wantBalance(t *testing.T, entry string, want int64) {
	t.Helper()
	pot, err := p.observe.Call(t.Context(), operation.Request{Entry: entry}, struct{}{})
	ok(t, err)
	equal(t, pot.Balance, want)
}

func serve(t *testing.T, h http.Handler) *httptest.Server {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server
}

type answer struct {
	status int
	header http.Header
	body   string
}

// ask sends a request. Headers are names and values in turn.
func ask(t *testing.T, method, url, body string, headers ...string) answer {
	t.Helper()
	r := must(http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return do(t, http.DefaultClient, r)
}

func do(t *testing.T, client *http.Client, r *http.Request) answer {
	t.Helper()
	response, err := client.Do(r)
	if err != nil {
		t.Error(err)
		return answer{}
	}
	defer response.Body.Close()
	return answer{response.StatusCode, response.Header, string(must(io.ReadAll(response.Body)))}
}

// post sends a request as one user, under a key.
func post(t *testing.T, url, key, body string, headers ...string) answer {
	t.Helper()
	return ask(t, http.MethodPost, url, body, append(headers, "User", "u1", gateway.KeyHeader, key)...)
}

func (a answer) replayed() bool { return a.header.Get(gateway.ReplayedHeader) == "true" }

func (a answer) want(t *testing.T, status int, part string) answer {
	t.Helper()
	if a.status != status || !strings.Contains(a.body, part) {
		t.Errorf("got %d %.300s, want %d with %q", a.status, a.body, status, part)
	}
	return a
}

func (a answer) problem(t *testing.T) (p gateway.Problem) {
	t.Helper()
	equal(t, a.header.Get("Content-Type"), "application/problem+json")
	ok(t, json.Unmarshal([]byte(a.body), &p))
	equal(t, p.Status, a.status)
	equal(t, p.Title, http.StatusText(a.status))
	return p
}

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

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
