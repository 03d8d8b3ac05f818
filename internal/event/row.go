// Package event is the format of an outbox: its rows, its indexes, the relay's
// reads and marks, and what an operator may do to it.
//
// A row is pending for as long as it has a stream. Every filter here asks for
// that field, which Toa's rows lack, so those are never read or changed.
package event

import (
	"cmp"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// Suffix is what an outbox adds to the name of its entities' collection.
const Suffix = "_outbox"

// SequencesCollection holds the counters that order the events of each [KeyStream], for all outboxes of a database.
const SequencesCollection = "oncebox_sequences"

// Row is a stored event.
type Row struct {
	ID    string `bson:"_id"`
	Label string `bson:"label"`
	// Alias, if set, is the id under which the event is published. The rows of a repeated effect share it.
	Alias string `bson:"alias"`
	// Stream holds the events that keep their order: by Version, then by Position. A published row has none.
	Stream   string `bson:"stream"`
	Version  int64  `bson:"version"`
	Position int64  `bson:"position"`
	Entry    string `bson:"entry"`
	// Payload is JSON.
	Payload     string    `bson:"payload"`
	At          time.Time `bson:"at"`
	Hops        int       `bson:"hops"`
	Traceparent string    `bson:"traceparent"`
	Tracestate  string    `bson:"tracestate"`

	// Attempts counts failures, and Error is the last of them.
	Attempts int    `bson:"attempts"`
	Error    string `bson:"error"`
	// Served names the destinations that took the event while another failed.
	Served []string `bson:"served"`
	// Due is when a failed event is tried again. A parked one waits for an operator instead.
	Due    time.Time `bson:"due"`
	Parked time.Time `bson:"parked"`

	Abandoned time.Time `bson:"abandoned"`
	Expires   time.Time `bson:"expires"`

	// Damage says why a row could not be read, and so cannot be published.
	Damage error `bson:"-"`
}

// Parse reads a row. Of a damaged one it keeps enough to park it, so that it holds back only its stream.
func Parse(doc bson.Raw) (row Row) {
	if err := bson.Unmarshal(doc, &row); err != nil {
		attempts, _ := document.Whole(document.Get(doc, "attempts"))
		row = Row{Attempts: int(attempts), Damage: fmt.Errorf("the row is damaged: %w", err)}
		row.ID, _ = document.Get(doc, "_id").StringValueOK()
		row.Stream, _ = document.Get(doc, "stream").StringValueOK()
		row.Parked, _ = document.Get(doc, "parked").TimeOK()
		row.Error = row.Damage.Error()
	}
	return row
}

// EventID is the id that the broker and the receivers see.
func (r *Row) EventID() string { return cmp.Or(r.Alias, r.ID) }

// EntryStream is the stream of the events that came with changes to an entry.
func EntryStream(entry string) string { return "entry:" + entry }

// KeyStream is the stream of the events that Once calls emitted under a key. Their versions come from [SequencesCollection].
func KeyStream(key string) string { return "key:" + key }

// CallStream is the stream of a call that changed no entry, named after its first event.
func CallStream(firstEvent string) string { return "call:" + firstEvent }

// Document encodes a new row.
func (r *Row) Document() bson.Raw {
	doc := document.New(r.Size()).String("_id", r.ID).String("label", r.Label).
		String("stream", r.Stream).Int("version", r.Version).Int("position", r.Position).
		String("payload", r.Payload).Time("at", r.At)
	for _, optional := range [][2]string{{"alias", r.Alias}, {"entry", r.Entry}, {"traceparent", r.Traceparent}, {"tracestate", r.Tracestate}} {
		if optional[1] != "" {
			doc.String(optional[0], optional[1])
		}
	}
	if r.Hops > 0 {
		doc.Int("hops", int64(r.Hops))
	}
	return doc.Done()
}

// Size is about how many bytes the row takes, stored or in memory.
func (r *Row) Size() int {
	const fixed = 400
	return fixed + len(r.Payload) + len(r.Stream) + len(r.Entry) + len(r.Tracestate) + len(r.Error)
}

// State is where an event stands.
type State string

// The states of an event.
const (
	Pending   State = "pending"
	Failing   State = "failing"
	Parked    State = "parked"
	Published State = "published"
	Abandoned State = "abandoned"
)

// State says where the event stands.
func (r *Row) State() State {
	switch {
	case !r.Abandoned.IsZero():
		return Abandoned
	case r.Stream == "":
		return Published
	case !r.Parked.IsZero():
		return Parked
	case r.Attempts > 0:
		return Failing
	}
	return Pending
}

// Held reports whether the event, and so the rest of its stream, must wait.
func (r *Row) Held(now time.Time) bool { return !r.Parked.IsZero() || r.Due.After(now) }
