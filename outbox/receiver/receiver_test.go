package receiver_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
	"github.com/oncebox/oncebox/step"
)

var (
	steady = outbox.Config{Lease: eventtest.Patience, Backoff: []time.Duration{0}}
	first  = outbox.Event{ID: "e1", Label: "tea.pots.poured", Entry: "a", Payload: []byte(`{"n":1}`)}
)

func TestARepeatedEventHasOneEffectInEachReceiver(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	var identity chain.ID
	one := eventtest.Start(t, eventtest.NewJournal(db, "one", operation.Config{}, func(ctx context.Context, _ eventtest.Poured) error {
		identity = lineage.Serving(ctx).ID
		return nil
	}))
	two := eventtest.Start(t, eventtest.NewJournal(db, "two", operation.Config{}, nil))
	publisher := receiver.Publisher(one.Set, two.Set)
	for range 2 {
		require.NoError(t, publisher.Publish(t.Context(), first))
	}
	require.Equal(t, [][]int{{1}, {1}}, [][]int{one.Lines(t, "a"), two.Lines(t, "a")})
	require.Equal(t, chain.Of("e1", "tea.one.note"), identity)
	require.ErrorIs(t, publisher.Publish(t.Context(), outbox.Event{ID: "e2", Label: "tea.pots.other"}), outbox.ErrUnroutable)
}

func TestARetryPastTheWindowSkipsTheReceiversThatTookTheEvent(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	var mended atomic.Bool
	pots, sound := eventtest.StartPots(t, db), eventtest.Start(t, eventtest.NewJournal(db, "sound", operation.Config{}, nil))
	faulty := eventtest.NewJournal(db, "faulty", operation.Config{}, func(context.Context, eventtest.Poured) error {
		if mended.Load() {
			return nil
		}
		return operation.Refuse("CLOSED")
	})
	relay := eventtest.NewRelay(t, pots, receiver.Publisher(faulty.Set, sound.Set), steady)
	passAndForget := func() error {
		_, passErr := relay.Pass(t.Context())
		_, err := db.Collection("tea_sound_inbox").DeleteMany(t.Context(), bson.D{})
		require.NoError(t, err)
		return passErr
	}
	pots.Pour(t, "a", "a")
	require.ErrorIs(t, passAndForget(), outbox.ErrUnavailable)
	eventtest.Start(t, faulty)
	require.ErrorIs(t, passAndForget(), operation.Refuse("CLOSED"))
	parked := must(pots.Store.List(t.Context(), event.Query{OnlyParked: true}))
	require.Len(t, parked, 1)
	mended.Store(true)
	require.NoError(t, pots.Store.Retry(t.Context(), parked[0].ID))
	require.NoError(t, passAndForget())
	require.Equal(t, [][]int{{1, 2}, {1, 2}}, [][]int{sound.Lines(t, "a"), faulty.Lines(t, "a")})
}

func TestALoopOfEventsIsParked(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	echo := operation.NewComponent(db, must(manifest.Parse([]byte(`{name: echo, receivers: {default.echo.heard: hear}}`))), operation.Config{})
	var heard atomic.Int64
	hear := operation.StatelessEffect(echo, "hear", func(ctx context.Context, _ struct{}) (int64, error) {
		return heard.Add(1), outbox.Emit(ctx, "heard", struct{}{})
	})
	set := must(receiver.New(echo, receiver.Config{}))
	eventtest.Start(t, eventtest.NewRelay(t, eventtest.Start(t, echo), receiver.Publisher(set), steady))
	must(hear.Call(t.Context(), operation.Request{}, struct{}{}))
	var parked []event.Row
	eventtest.Await(t, "a parked event", func() bool {
		parked = must(event.Open(db, "default_echo_outbox").List(t.Context(), event.Query{OnlyParked: true}))
		return len(parked) > 0
	})
	require.Contains(t, parked[0].Error, chain.ErrLoop.Error())
	require.EqualValues(t, chain.MaxHops, heard.Load())
}

func TestATimeoutIsAnOutageOnlyIfMongoDBIsSilent(t *testing.T) {
	t.Parallel()
	proxy := must(wire.Start(oncetest.URI(t)))
	t.Cleanup(proxy.Close)
	db := oncetest.Connect(t, oncetest.Database(t), proxy.Options())
	journal := eventtest.Start(t, eventtest.NewJournal(db, "slow", operation.Config{}, func(ctx context.Context, _ eventtest.Poured) error {
		<-ctx.Done()
		return ctx.Err()
	}))
	isOutage := func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		return errors.Is(journal.Set.Deliver(ctx, first), outbox.ErrUnavailable)
	}
	eventtest.Await(t, "a slow handler to be blamed", func() bool { return !isOutage() })
	proxy.BlackHole()
	defer proxy.Heal()
	require.True(t, isOutage())
}

func TestAProvidersTextStaysOutOfTheCause(t *testing.T) {
	t.Parallel()
	journal := eventtest.Start(t, eventtest.NewJournal(oncetest.Database(t), "paying", operation.Config{}, func(context.Context, eventtest.Poured) error {
		return fmt.Errorf("%w: card 4242", step.ErrParked)
	}))
	err := journal.Set.Deliver(t.Context(), first)
	require.ErrorIs(t, err, outbox.ErrRejected)
	require.NotContains(t, err.Error(), "4242")
}

func TestAnEventThatNamesNoEntryIsRejected(t *testing.T) {
	t.Parallel()
	nameless := first
	nameless.Entry = ""
	set := eventtest.NewJournal(oncetest.Database(t), "journal", operation.Config{}, nil).Set
	require.ErrorIs(t, set.Deliver(t.Context(), nameless), outbox.ErrRejected)
	for _, payload := range []string{``, `[]`, `{}`, `{"pot":1}`, `{"POT":"a"}`} {
		_, err := receiver.EntryIn("pot")(outbox.Event{Payload: []byte(payload)})
		require.ErrorContains(t, err, `no string called "pot"`, payload)
	}
}

func TestNewReportsEveryMismatchTogether(t *testing.T) {
	t.Parallel()
	c := operation.NewComponent(nil, must(manifest.Parse([]byte(`
name: journal
entity: {properties: {pours: {type: integer}}}
operations:
  unguarded: {concurrency: none}
  queried: {once: true, concurrency: none, query: true}
receivers: {a.b.one: missing, a.b.two: unguarded, a.b.three: queried, a.b.four: stateless, a.b.five: unguarded}
`))), operation.Config{})
	for _, name := range []string{"unguarded", "queried"} {
		operation.Transition(c, name, func(context.Context, *eventtest.Pot, struct{}) (int, error) { return 0, nil })
	}
	operation.StatelessEffect(c, "stateless", func(context.Context, struct{}) (int, error) { return 0, nil })
	_, err := receiver.New(c, receiver.Config{
		Entries:    map[string]receiver.EntryFunc{"a.b.four": receiver.SameEntry, "a.b.typo": receiver.SameEntry},
		Repeatable: []string{"a.b.five"},
	})
	for _, problem := range []string{`"missing" is not bound`, `"a.b.two": operation "unguarded" would change state again`, `"queried" needs an entry`, `"stateless" takes no entry`, `names "a.b.typo"`} {
		require.ErrorContains(t, err, problem)
	}
	require.NotContains(t, err.Error(), "a.b.five")
}

func TestAnEffectThatGetsAnEventTwicePassesItOnOnce(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	front := operation.NewComponent(db, must(manifest.Parse([]byte(`{namespace: tea, name: pots, receivers: {a.b.asked: pass}}`))), operation.Config{})
	operation.StatelessEffect(front, "pass", func(ctx context.Context, in eventtest.Poured) (struct{}, error) {
		return struct{}{}, errors.Join(outbox.EmitFor(ctx, "a", "poured", in), outbox.EmitFor(ctx, "a", "poured", in))
	})
	set := must(receiver.New(front, receiver.Config{}))
	journal := eventtest.Start(t, eventtest.NewJournal(db, "journal", operation.Config{}, nil))
	relay := eventtest.NewRelay(t, eventtest.Start(t, front), receiver.Publisher(journal.Set), steady)
	for _, c := range []struct {
		id    string
		lines int
	}{{"e1", 2}, {"e1", 2}, {"e2", 4}} {
		require.NoError(t, set.Deliver(t.Context(), outbox.Event{ID: c.id, Label: "a.b.asked", Payload: first.Payload}))
		must(relay.Pass(t.Context()))
		require.Len(t, journal.Lines(t, "a"), c.lines)
	}
}
