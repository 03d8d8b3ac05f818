package receiver_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
)

func newComponent(t *testing.T, db *mongo.Database, text string, config operation.Config) *operation.Component {
	t.Helper()
	m, err := manifest.Parse([]byte(text))
	require.NoError(t, err)
	return operation.NewComponent(db, m, config)
}

func TestEachChangeEmitsTheEventsThatItsEntityLists(t *testing.T) {
	t.Parallel()
	accounts := newComponent(t, oncetest.Database(t), `
name: accounts
entity:
  associated: true
  events: [created, updated, deleted, sync]
  properties: {n: {type: integer}, due: {type: integer, format: epoch-millis}}
operations:
  add: {once: true, errors: [NO]}`, operation.Config{})
	type account struct{ N, Due int }
	add := operation.Transition(accounts, "add", func(ctx context.Context, a *account, own string) (none struct{}, err error) {
		if a.N, a.Due = a.N+1, 5; own == "NO" {
			return none, operation.Refuse(own)
		} else if own != "" {
			err = outbox.Emit(ctx, own, map[string]int{"n": -1})
		}
		return none, err
	})
	terminate, ensure := operation.Default[struct{}, account](accounts, "terminate"), operation.Default[struct{}, account](accounts, "ensure")
	eventtest.Start(t, accounts)
	for _, call := range [][2]string{{"1", ""}, {"1", ""}, {"2", "NO"}, {"3", "opened"}, {"4", "updated"}} {
		_, err := add.Call(t.Context(), operation.Request{ID: chain.ID(call[0]), Entry: "a"}, call[1])
		require.Equal(t, call[1] == "NO", err != nil, err)
	}
	_, err := terminate.Call(t.Context(), operation.Request{Entry: "a"}, struct{}{})
	require.NoError(t, err)
	for range 2 {
		_, err = ensure.Call(t.Context(), operation.Request{Entry: "b"}, struct{}{})
		require.NoError(t, err)
	}

	var recorder eventtest.Recorder
	_, err = eventtest.NewRelay(t, accounts, &recorder, steady).Pass(t.Context())
	require.NoError(t, err)
	got := map[string][]string{}
	for _, event := range recorder.Events() {
		var state struct {
			ID              string
			N, Due, Version int
		}
		require.NoError(t, json.Unmarshal(event.Payload, &state))
		got[event.Entry] = append(got[event.Entry], fmt.Sprint(strings.TrimPrefix(event.Label, "default.accounts."), state))
	}
	require.Equal(t, map[string][]string{
		"a": {
			"created{a 1 5 1}", "sync{a 1 5 1}", "opened{ -1 0 0}", "updated{a 2 5 2}", "sync{a 2 5 2}",
			"updated{ -1 0 0}", "sync{a 3 5 3}", "updated{a 3 5 4}", "deleted{a 3 5 4}", "sync{a 3 5 4}",
		},
		"b": {"created{b 0 0 1}", "sync{b 0 0 1}"},
	}, got)
}

func TestAShortLabelReceivesAndAHopelessReceiverIsReported(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	db := oncetest.Database(t)
	accounts := newComponent(t, db, "name: accounts\nentity: {events: [created]}", operation.Config{Logger: zerolog.New(zerolog.SyncWriter(&log)).Level(zerolog.ErrorLevel)})
	open := operation.Transition(accounts, "open", func(ctx context.Context, _ *struct{}, _ struct{}) (bool, error) {
		return true, outbox.Emit(ctx, "opened", nil)
	})
	journal := newComponent(t, db, `
name: journal
entity: {associated: true}
operations: {note: {once: true, concurrency: retry}}
receivers: {accounts.opened: note, accounts.created: note, accounts.deleted: note}`, operation.Config{})
	type tally struct{ N int }
	operation.Transition(journal, "note", func(_ context.Context, e *tally, _ any) (bool, error) { e.N++; return true, nil })
	observe := operation.Default[struct{}, tally](journal, "observe")
	one := func(outbox.Event) (string, error) { return "all", nil }
	set, err := receiver.New(journal, receiver.Config{Entries: map[string]receiver.EntryFunc{
		"accounts.opened": one, "default.accounts.created": one, "accounts.deleted": one,
	}})
	require.NoError(t, err)
	require.Subset(t, set.Labels(), []string{"accounts.opened", "default.accounts.opened"})
	eventtest.Start(t, accounts)
	eventtest.Start(t, journal)

	relay := eventtest.NewRelay(t, accounts, receiver.Publisher(set), steady)
	require.Equal(t, 1, strings.Count(log.String(), "will never fire"))
	require.Contains(t, log.String(), "accounts.deleted")
	_, err = open.Call(t.Context(), operation.Request{}, struct{}{})
	require.NoError(t, err)
	_, err = relay.Pass(t.Context())
	require.NoError(t, err)
	// A box called accounts emits under the short label itself.
	require.NoError(t, set.Deliver(t.Context(), outbox.Event{ID: "e", Label: "accounts.opened"}))
	noted, err := observe.Call(t.Context(), operation.Request{Entry: "all"}, struct{}{})
	require.NoError(t, err)
	require.Equal(t, 3, noted.N)
}
