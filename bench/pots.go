package main

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
)

// What every side stores.
const (
	potsCollection  = "bench_pots"
	inboxCollection = potsCollection + record.Suffix
	retention       = time.Hour
)

const potsManifest = `
namespace: bench
name: pots
entity:
  properties:
    balance: {type: integer, minimum: 0}
    currency: {type: string, enum: [EUR, USD]}
    notes: {type: string}
  required: [balance, currency]
  blank: {balance: 0, currency: EUR}
operations:
  deposit:
    once: true
    concurrency: retry
    input: &amount
      type: object
      properties:
        cents: {type: integer, minimum: 1, maximum: 1000000}
        sleep: {type: integer, minimum: 0}
      required: [cents]
  open: {once: true, concurrency: none, input: *amount}
  reset: {once: true, input: *amount}
`

type pot struct {
	Balance  int64  `json:"balance"`
	Currency string `json:"currency"`
	Notes    string `json:"notes,omitempty"`
}

type amount struct {
	Cents int64 `json:"cents"`
	// Sleep is in nanoseconds.
	Sleep int64 `json:"sleep,omitempty"`
}

type receipt struct {
	Balance int64  `json:"balance" bson:"balance"`
	Notes   string `json:"notes,omitempty" bson:"notes,omitempty"`
}

// potDocument is an entity as the product writes it.
func potDocument(id string, state receipt, version int64, created time.Time) bson.Raw {
	doc := state.members(document.New(200+len(state.Notes)).String("_id", id)).String("currency", "EUR")
	return doc.Int("VERSION", version).Time("CREATED", created).Int("REGION", 0).Time("UPDATED", time.Now()).Null("DELETED").Done()
}

// recordDocument is a record as the product writes it.
func recordDocument(operation string, c call, reply receipt, at time.Time) bson.Raw {
	output := document.Value(reply.members(document.New(40 + len(reply.Notes))).Done())
	return record.Identity{ID: string(c.id), Operation: operation, Entry: c.entry}.Document(output, at, retention)
}

func (r receipt) members(doc *document.Builder) *document.Builder {
	doc.Int("balance", r.Balance)
	if r.Notes != "" {
		doc.String("notes", r.Notes)
	}
	return doc
}

// receiptOf reads an entity or a record's output.
func receiptOf(doc bson.Raw) (r receipt) {
	r.Balance, _ = document.Whole(document.Get(doc, "balance"))
	r.Notes, _ = document.Get(doc, "notes").StringValueOK()
	return r
}

func byID(id string) bson.Raw { return document.New(48).String("_id", id).Done() }
