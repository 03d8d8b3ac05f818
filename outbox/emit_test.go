package outbox_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

// drain publishes all that is in the outbox.
func drain(t *testing.T, source outbox.Source) []outbox.Event {
	t.Helper()
	var taken eventtest.Recorder
	published, err := eventtest.NewRelay(t, source, &taken, outbox.Config{Lease: eventtest.Patience}).Pass(t.Context())
	require.NoError(t, err)
	require.Len(t, taken.Events(), published)
	return taken.Events()
}

func openBox(t *testing.T, collection *mongo.Collection) *inbox.Box {
	box, err := inbox.Open(t.Context(), collection, inbox.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, box.Close(context.Background())) })
	return box
}

func TestADuplicateCallEmitsNothing(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	request := operation.Request{ID: chain.New(), Entry: "a"}
	for range 3 {
		_, err := pots.PourOne.Call(t.Context(), request, nil)
		require.NoError(t, err)
	}
	events := drain(t, pots)
	require.Len(t, events, 1)
	require.Equal(t, outbox.Event{
		ID: events[0].ID, At: events[0].At, Label: "tea.pots.poured", Source: "tea.pots",
		Stream: "entry:a", Entry: "a", Version: 1, Payload: json.RawMessage(`{"n":1}`),
	}, events[0])
	require.Empty(t, drain(t, pots))
}

func TestACallThatCommitsNothingEmitsNothing(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	pots, box := eventtest.StartPots(t, db), openBox(t, db.Collection("orders"))
	for _, end := range []eventtest.Script{
		func(context.Context) error { return operation.Refuse("EMPTY") },
		func(context.Context) error { return errors.New("broken") },
		func(context.Context) error { panic("broken") },
		func(ctx context.Context) error { operation.Discard(ctx); return nil },
	} {
		script := func(ctx context.Context) error {
			assert.NoError(t, outbox.Emit(ctx, "poured", 1))
			return end(ctx)
		}
		_, _ = pots.PourOne.Call(t.Context(), operation.Request{ID: chain.New(), Entry: "a"}, script)
		_, _ = pots.Run.Call(t.Context(), operation.Request{}, script)
		_, _ = inbox.Once(t.Context(), box, "place", chain.New(), func(ctx context.Context) (int, error) { return 0, script(ctx) })
	}
	require.Empty(t, drain(t, pots))
	require.Empty(t, drain(t, box))
}

func TestEmitNeedsARunningCall(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	require.ErrorIs(t, outbox.Emit(t.Context(), "poured", 1), outbox.ErrNoCall)
	var kept context.Context
	_, err := pots.Run.Call(t.Context(), operation.Request{}, func(ctx context.Context) error { kept = ctx; return nil })
	require.NoError(t, err)
	require.ErrorIs(t, outbox.Emit(kept, "poured", 1), outbox.ErrNoCall)
	require.Empty(t, drain(t, pots))
}

func TestEmitRefusesWhatCannotBeSentAndFixesThePayload(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	largest := strings.Repeat("x", outbox.MaxPayload-len(`""`))
	_, err := pots.Run.Call(t.Context(), operation.Request{}, func(ctx context.Context) error {
		for _, name := range []string{"", "a b", "a.*", "#", "\x00", "\xff", strings.Repeat("n", outbox.MaxLabel)} {
			assert.ErrorIs(t, outbox.Emit(ctx, name, 1), outbox.ErrInvalidEvent, "%q", name)
		}
		for _, payload := range []any{math.NaN(), make(chan int), json.RawMessage(`{`), json.RawMessage("\"\xff\"")} {
			assert.ErrorIs(t, outbox.Emit(ctx, "poured", payload), outbox.ErrInvalidEvent)
		}
		assert.ErrorIs(t, outbox.EmitFor(ctx, "", "poured", 1), outbox.ErrInvalidEvent)
		assert.ErrorIs(t, outbox.Emit(ctx, "poured", largest+"x"), inbox.ErrTooLarge)
		payload := map[string]uint64{"$n.": math.MaxUint64}
		defer clear(payload)
		// Three of the largest do not fit in one page.
		return errors.Join(outbox.Emit(ctx, "poured", payload), outbox.Emit(ctx, "big", largest), outbox.Emit(ctx, "big", largest), outbox.Emit(ctx, "big", largest))
	})
	require.NoError(t, err)
	events := drain(t, pots)
	require.Len(t, events, 4)
	require.Equal(t, `{"$n.":18446744073709551615}`, string(events[0].Payload))
	require.Len(t, events[3].Payload, outbox.MaxPayload)
}

func TestTheEventsOfOneCallKeepTheirOrder(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	pots, box := eventtest.StartPots(t, db), openBox(t, db.Collection("orders"))
	const count = event.PageSize + 50
	script := func(ctx context.Context) (err error) {
		for n := range count {
			err = errors.Join(err, outbox.Emit(ctx, "counted", n+1))
		}
		return err
	}
	_, one := pots.PourOne.Call(t.Context(), operation.Request{ID: chain.New(), Entry: "a"}, script)
	_, all := pots.PourAll.Call(t.Context(), operation.Request{Entries: []string{"c", "b"}}, script)
	_, stateless := pots.Run.Call(t.Context(), operation.Request{}, script)
	_, once := inbox.Once(t.Context(), box, "place", chain.New(), func(ctx context.Context) (int, error) { return 0, script(ctx) })
	require.NoError(t, errors.Join(one, all, stateless, once))

	streams := map[string][]int{}
	for _, e := range append(drain(t, pots), drain(t, box)...) {
		var n int
		require.NoError(t, json.Unmarshal(e.Payload, &n))
		streams[e.Stream] = append(streams[e.Stream], n)
	}
	require.Len(t, streams, 4)
	require.Contains(t, streams, "entry:c")
	for _, numbers := range streams {
		require.Equal(t, eventtest.UpTo(count), numbers)
	}
}

func TestEmitForJoinsTheStreamOfAnEntryThatTheCallChanges(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	pots.Pour(t, "b")
	_, err := pots.PourAll.Call(t.Context(), operation.Request{Entries: []string{"a", "b"}}, func(ctx context.Context) error {
		return errors.Join(outbox.EmitFor(ctx, "b", "poured", nil), outbox.EmitFor(ctx, "z", "poured", nil))
	})
	require.NoError(t, err)
	versions := map[string][]int64{}
	for _, e := range drain(t, pots) {
		kind, _, _ := strings.Cut(e.Stream, ":")
		versions[kind+" "+e.Entry] = append(versions[kind+" "+e.Entry], e.Version)
	}
	require.Equal(t, map[string][]int64{"entry b": {1, 2}, "call z": {0}}, versions)
}

// firstEmits has several instances emit for the first time at once, each from transactions that have already written.
func firstEmits(t *testing.T, db *mongo.Database) {
	orders := db.Collection("orders")
	boxes := []*inbox.Box{openBox(t, orders), openBox(t, orders), openBox(t, orders)}
	const calls = 12
	var callers sync.WaitGroup
	for i := range calls {
		callers.Go(func() {
			_, err := inbox.Once(t.Context(), boxes[i%len(boxes)], "place", chain.New(), func(ctx context.Context) (int, error) {
				if _, err := orders.InsertOne(ctx, bson.D{{Key: "_id", Value: i}}); err != nil {
					return 0, err
				}
				return i, outbox.Emit(ctx, "placed", i)
			})
			assert.NoError(t, err)
		})
	}
	callers.Wait()
	eventtest.Await(t, "the indexes, with no relay yet", func() bool {
		indexes, _ := mongostore.Indexes(t.Context(), db.Collection("orders_outbox"))
		return len(indexes) == 4
	})
	events := drain(t, boxes[0])
	require.Len(t, events, calls)
	require.Equal(t, "orders.placed", events[0].Label)
}

func TestTheFirstEventsCreateTheOutboxFromInsideTransactions(t *testing.T) {
	t.Parallel()
	firstEmits(t, oncetest.Database(t))
}
