// Service is the program that the deploy tests build against two versions of
// Oncebox. It may use only the public API of the released one.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

const potsManifest = `
namespace: tea
name: pots
entity:
  associated: true
  properties:
    balance: {type: integer}
    calls: {type: integer}
  blank: {balance: 0, calls: 0}
operations:
  deposit: {once: true, concurrency: retry}
  open: {once: true, concurrency: none}
`

var (
	name     = flag.String("name", "", "what this instance calls itself in its replies")
	uri      = flag.String("mongodb", "", "the connection string")
	database = flag.String("database", "", "the database's name")
	events   = flag.String("events", "", "the URL to post events to; without one, the instance runs no relay")
)

type request struct {
	Operation string
	ID        chain.ID
	Entry     string
	Cents     int64
}

// account is a pot, which manifest operations change, or a till, which inbox.Once changes with the driver.
type account struct {
	ID      string `json:"id"`
	Balance int64  `json:"balance"`
	Calls   int64  `json:"calls"`
}

// receipt is every call's reply, and the payload of its event.
type receipt struct {
	Entry   string `json:"entry"`
	Balance int64  `json:"balance"`
	Calls   int64  `json:"calls"`
	By      string `json:"by"`
}

func main() {
	flag.Parse()
	log.Fatal(serve(context.Background()))
}

func serve(ctx context.Context) error {
	client, err := mongo.Connect(options.Client().ApplyURI(*uri))
	if err != nil {
		return err
	}
	db := client.Database(*database)
	m, err := manifest.Parse([]byte(potsManifest))
	if err != nil {
		return err
	}
	pots := operation.NewComponent(db, m, operation.Config{})
	transitions := map[string]*operation.Operation[int64, receipt]{
		"deposit": operation.Transition(pots, "deposit", deposit),
		"open":    operation.Transition(pots, "open", deposit),
	}
	if err := pots.Start(ctx); err != nil {
		return err
	}
	box, err := inbox.Open(ctx, db.Collection("tills"), inbox.Config{})
	if err != nil {
		return err
	}
	if *events != "" {
		if err := errors.Join(startRelay(ctx, pots), startRelay(ctx, box)); err != nil {
			return err
		}
	}
	return listen(func(ctx context.Context, r request) (receipt, error) {
		if transition, ok := transitions[r.Operation]; ok {
			return transition.Call(ctx, operation.Request{ID: r.ID, Entry: r.Entry}, r.Cents)
		}
		return inbox.Once(ctx, box, r.Operation, r.ID, func(ctx context.Context) (receipt, error) { return pay(ctx, db, r) })
	})
}

func deposit(ctx context.Context, pot *account, cents int64) (receipt, error) {
	pot.Balance += cents
	pot.Calls++
	reply := receipt{Entry: pot.ID, Balance: pot.Balance, Calls: pot.Calls, By: *name}
	return reply, outbox.Emit(ctx, "changed", reply)
}

func pay(ctx context.Context, db *mongo.Database, r request) (receipt, error) {
	var till account
	err := db.Collection("tills").FindOneAndUpdate(ctx, bson.M{"_id": r.Entry}, bson.M{"$inc": bson.M{"balance": r.Cents, "calls": 1}},
		options.FindOneAndUpdate().SetUpsert(true).SetReturnDocument(options.After)).Decode(&till)
	if err != nil {
		return receipt{}, err
	}
	reply := receipt{Entry: r.Entry, Balance: till.Balance, Calls: till.Calls, By: *name}
	return reply, outbox.Emit(ctx, "changed", reply)
}

func startRelay(ctx context.Context, source outbox.Source) error {
	// The lease is short so that a test does not wait long for the relay of an instance that it killed.
	relay, err := outbox.NewRelay(source, outbox.PublisherFunc(publish), outbox.Config{Lease: 2 * time.Second})
	if err != nil {
		return err
	}
	return relay.Start(ctx)
}

func publish(_ context.Context, event outbox.Event) error {
	body, err := json.Marshal(event)
	if err != nil {
		return err
	}
	response, err := http.Post(*events, "application/json", bytes.NewReader(body))
	if err != nil {
		return errors.Join(outbox.ErrUnavailable, err)
	}
	return response.Body.Close()
}

// listen prints its address, and then answers calls until the process is killed.
func listen(call func(context.Context, request) (receipt, error)) error {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Println(listener.Addr())
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var in request
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		reply, err := call(r.Context(), in)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(reply)
	}))
}
