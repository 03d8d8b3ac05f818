package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

// exampleOperation returns a running `once` operation that adds cents to a pot, and what stops it.
func exampleOperation() (*operation.Operation[Add, Pot], func()) {
	ctx := context.Background()
	server := must(oncetest.StartMongo(ctx))
	pots := operation.NewComponent(server.NewDatabase(), must(manifest.Parse([]byte(potsManifest))), operation.Config{})
	add := operation.Transition(pots, "add", func(_ context.Context, pot *Pot, in Add) (Pot, error) {
		if pot.Balance += in.Cents; pot.Balance < 0 {
			return Pot{}, operation.Refuse("INSUFFICIENT_FUNDS")
		}
		return *pot, nil
	})
	check(pots.Start(ctx))
	return add, func() { check(pots.Stop(ctx)); server.Stop() }
}

func check(err error) { must(0, err) }

func show(h http.Handler, path, key, body string) {
	w, r := httptest.NewRecorder(), httptest.NewRequest("POST", path, strings.NewReader(body))
	r.Header.Set("User", "u1")
	r.Header.Set("Idempotency-Key", key)
	h.ServeHTTP(w, r)
	fmt.Printf("%d %s replayed=%q\n", w.Code, w.Body, w.Header().Get("Idempotent-Replayed"))
}

func ExampleMux() {
	add, stop := exampleOperation()
	defer stop()

	var mux gateway.Mux
	signedIn := gateway.Config{Caller: func(r *http.Request) string { return r.Header.Get("User") }}
	check(errors.Join(
		mux.Operation("POST /pots/{id}", add, signedIn),
		mux.Handle("GET /{$}", mux.Discovery("Pots")),
	))

	show(&mux, "/pots/green", "key-1", `{"cents":500}`)
	show(&mux, "/pots/green", "key-1", `{"cents":500}`)
	show(&mux, "/pots/green", "key-2", `{"cents":-900}`)
	// Output:
	// 200 {"id":"green","balance":500} replayed=""
	// 200 {"id":"green","balance":500} replayed="true"
	// 422 {"title":"Unprocessable Entity","status":422,"code":"INSUFFICIENT_FUNDS"} replayed=""
}

func ExampleHandler_webhook() {
	add, stop := exampleOperation()
	defer stop()

	hook := must(gateway.Handler(add, gateway.Config{
		Caller:   func(*http.Request) string { return "provider" }, // after checking its signature
		KeyField: "event",
		Entry:    func(*http.Request) string { return "till" },
	}))

	show(hook, "/hook", "", `{"event":"evt-1","cents":500,"sent":"12:00"}`)
	show(hook, "/hook", "", `{"event":"evt-1","cents":500,"sent":"12:05"}`)
	// Output:
	// 200 {"id":"till","balance":500} replayed=""
	// 200 {"id":"till","balance":500} replayed="true"
}

func ExampleMiddleware() {
	ctx := context.Background()
	server := must(oncetest.StartMongo(ctx))
	defer server.Stop()
	orders := server.NewDatabase().Collection("orders")
	box := must(inbox.Open(ctx, orders, inbox.Config{}))

	once := must(gateway.Middleware(box, gateway.Config{Caller: userHeader}))
	place := once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := orders.InsertOne(r.Context(), bson.M{"user": gateway.CallerOf(r.Context())}); err != nil {
			http.Error(w, "not placed", http.StatusInternalServerError)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, "placed")
	}))

	show(place, "/orders", "key-1", "")
	show(place, "/orders", "key-1", "")
	fmt.Println(must(orders.CountDocuments(ctx, bson.M{})), "order")
	// Output:
	// 201 placed replayed=""
	// 201 placed replayed="true"
	// 1 order
}

func ExampleClient() {
	served, stop := exampleOperation()
	defer stop()
	var mux gateway.Mux
	check(mux.Operation("POST /pots/{id}", served, gateway.Config{Anonymous: true}))
	server := httptest.NewServer(&mux)
	defer server.Close()

	add := must(gateway.NewClient[Add, Pot](gateway.Remote{Name: "tea.pots.add", URL: server.URL + "/pots/{id}"}))
	request := operation.Request{ID: chain.New(), Entry: "green"}
	_, err := add.Call(context.Background(), request, Add{Cents: -1})
	fmt.Println(errors.Is(err, operation.Refuse("INSUFFICIENT_FUNDS")))
	for range 2 {
		fmt.Println(must(add.Call(context.Background(), request, Add{Cents: 500})).Balance)
	}
	// Output:
	// true
	// 500
	// 500
}

func ExampleTransport() {
	keys := make(chan string, 2)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if keys <- r.Header.Get("Idempotency-Key"); len(keys) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer provider.Close()

	client := http.Client{Transport: &gateway.Transport{}}
	response, err := client.Post(provider.URL, "application/json", strings.NewReader(`{"cents":500}`))
	check(err)
	defer response.Body.Close()
	first, second := <-keys, <-keys
	fmt.Println(response.Status, len(first), first == second)
	// Output: 200 OK 32 true
}
