package eventtest

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox/receiver"
)

const journalManifest = `
namespace: tea
name: %s
entity: {associated: true, properties: {lines: {type: array}}}
operations:
  note: {once: true, concurrency: retry, errors: [CLOSED]}
receivers:
  tea.pots.poured: note
`

type page struct {
	Lines []int `json:"lines"`
}

// Journal is the component that receives. It has a page for each pot, and on it a line for each event.
type Journal struct {
	*operation.Component
	Set   *receiver.Set
	pages *mongo.Collection
}

// NewJournal returns an instance that has not been started. check, if set, may fail an event.
func NewJournal(db *mongo.Database, name string, config operation.Config, check func(context.Context, Poured) error) *Journal {
	m := mustParse(fmt.Sprintf(journalManifest, name))
	j := &Journal{Component: operation.NewComponent(db, m, config), pages: db.Collection(m.Collection())}
	operation.Transition(j.Component, "note", func(ctx context.Context, p *page, in Poured) (_ struct{}, err error) {
		if p.Lines = append(p.Lines, in.N); check != nil {
			err = check(ctx, in)
		}
		return struct{}{}, err
	})
	var err error
	if j.Set, err = receiver.New(j.Component, receiver.Config{Entries: map[string]receiver.EntryFunc{"tea.pots.poured": receiver.SameEntry}}); err != nil {
		panic(err)
	}
	return j
}

// Lines returns a pot's page.
func (j *Journal) Lines(t testing.TB, pot string) []int {
	var p page
	if err := j.pages.FindOne(t.Context(), bson.D{{Key: "_id", Value: pot}}).Decode(&p); err != nil {
		require.ErrorIs(t, err, mongo.ErrNoDocuments)
	}
	return p.Lines
}

// AwaitLines waits until a pot's page has as many lines as want, and requires that they be those.
func (j *Journal) AwaitLines(t testing.TB, pot string, want ...int) {
	t.Helper()
	Await(t, "the lines of pot "+pot, func() bool { return len(j.Lines(t, pot)) >= len(want) })
	require.Equal(t, want, j.Lines(t, pot), "pot %s", pot)
}

// UpTo returns 1 to n.
func UpTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i + 1
	}
	return numbers
}
