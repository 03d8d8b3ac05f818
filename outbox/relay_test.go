package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

const soon = 10 * time.Millisecond

func startRelay(t *testing.T, source outbox.Source, publisher outbox.Publisher, config outbox.Config) *outbox.Relay {
	return eventtest.Start(t, eventtest.NewRelay(t, source, publisher, config))
}

// seed stores events as a dead instance would have left them.
func seed(t *testing.T, db *mongo.Database, entry string, count int) {
	rows := make([]bson.Raw, count)
	for i := range rows {
		row := event.Row{
			ID: fmt.Sprint(entry, "-", i+1), Label: "tea.pots.poured", Stream: event.EntryStream(entry), Entry: entry, Version: int64(i + 1),
			Payload: "{}", At: time.Now().Add(-time.Duration(i) * time.Minute), // a clock that runs backwards
		}
		rows[count-1-i] = row.Document()
	}
	_, err := db.Collection("tea_pots_outbox").InsertMany(t.Context(), rows)
	require.NoError(t, err)
}

func TestFiveRelaysSendEachEventOnceAndInOrder(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	var taken eventtest.Recorder
	var instances []*eventtest.Pots
	for range 5 {
		pots := eventtest.StartPots(t, oncetest.Connect(t, db))
		startRelay(t, pots, &taken, outbox.Config{Lease: eventtest.Patience, Sweep: soon})
		instances = append(instances, pots)
	}
	var callers sync.WaitGroup
	for _, pots := range instances {
		callers.Go(func() { pots.PourMany(t, 8, 5) })
	}
	callers.Wait()
	instances[0].AwaitBacklog(t, 0, 0)
	for pot := range 8 {
		require.Equal(t, eventtest.UpTo(25), taken.Versions(strconv.Itoa(pot)))
	}
}

func TestACommitOnAnyInstanceWakesTheRelay(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	near, far := eventtest.StartPots(t, db), eventtest.StartPots(t, oncetest.Connect(t, db))
	var taken eventtest.Recorder
	near.Pour(t, "swept")
	startRelay(t, near, &taken, outbox.Config{Sweep: time.Hour, Lease: time.Hour})
	near.AwaitBacklog(t, 0, 0)
	near.Pour(t, "near")
	near.AwaitBacklog(t, 0, 0)
	// A commit made while the change stream opens is left to the sweep; the next one brings it along.
	eventtest.Await(t, "the far instance's events", func() bool {
		far.Pour(t, "far")
		return len(taken.Versions("far")) > 0
	})
	far.Pour(t, "last")
	near.AwaitBacklog(t, 0, 0)
	require.Equal(t, []int{1}, taken.Versions("last"))
}

func TestAParkedEventHoldsBackOnlyItsOwnEntry(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	pots := eventtest.StartPots(t, db)
	const behind = 3 * event.PageSize
	seed(t, db, "a", behind)
	seed(t, db, "b", 3)
	seed(t, db, "c", 3)
	var attempts atomic.Int64
	var mended atomic.Bool
	taken := eventtest.Recorder{Check: func(_ context.Context, e outbox.Event) error {
		switch {
		case e.ID == "a-2" && !mended.Load():
			attempts.Add(1)
			return errors.New("no room")
		case e.ID == "c-2":
			return outbox.ErrRejected
		}
		return nil
	}}
	startRelay(t, pots, &taken, outbox.Config{Backoff: []time.Duration{soon, soon}, Sweep: 5 * soon, Lease: eventtest.Patience})
	pots.AwaitBacklog(t, behind-1+2, 2)
	pots.Pour(t, "d")
	pots.AwaitBacklog(t, behind-1+2, 2)
	require.EqualValues(t, 3, attempts.Load())
	require.Equal(t, [][]int{{1}, {1, 2, 3}, {1}, {1}}, [][]int{taken.Versions("a"), taken.Versions("b"), taken.Versions("c"), taken.Versions("d")})

	parked, err := pots.Store.List(t.Context(), event.Query{OnlyParked: true})
	require.NoError(t, err)
	require.Len(t, parked, 2)
	require.Equal(t, []any{"a-2", 3, "no room", "c-2", 1}, []any{parked[0].ID, parked[0].Attempts, parked[0].Error, parked[1].ID, parked[1].Attempts})

	require.ErrorIs(t, pots.Store.Abandon(t.Context(), "a-3"), event.ErrNotParked)
	require.ErrorIs(t, pots.Store.Retry(t.Context(), "a-1"), event.ErrNotParked)
	require.ErrorIs(t, pots.Store.Retry(t.Context(), "unknown"), event.ErrNotFound)
	mended.Store(true)
	require.NoError(t, pots.Store.Retry(t.Context(), "a-2"))
	require.NoError(t, pots.Store.Abandon(t.Context(), "c-2"))
	pots.AwaitBacklog(t, 0, 0)
	require.Equal(t, eventtest.UpTo(behind), taken.Versions("a"))
	require.Equal(t, []int{1, 3}, taken.Versions("c"))
	abandoned, err := pots.Store.Get(t.Context(), "c-2")
	require.NoError(t, err)
	require.Equal(t, event.Abandoned, abandoned.State())
}

func TestASlowOrPanickingPublisherDelaysNoOtherEntry(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	release := make(chan struct{})
	taken := eventtest.Recorder{Check: func(_ context.Context, e outbox.Event) error {
		switch e.Entry {
		case "slow":
			<-release
		case "fatal":
			panic("broken")
		}
		return nil
	}}
	pots.Pour(t, "slow", "slow", "fatal", "quick")
	startRelay(t, pots, &taken, outbox.Config{Backoff: []time.Duration{}, Lease: eventtest.Patience})
	pots.Pour(t, "quick", "slow")
	pots.AwaitBacklog(t, 4, 1)
	require.Equal(t, []int{1, 2}, taken.Versions("quick"))
	close(release)
	pots.AwaitBacklog(t, 1, 1)
	require.Equal(t, []int{1, 2, 3}, taken.Versions("slow"))
}

func TestAnOutageParksNothingAndHandsTheLeaseOn(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	var attempts atomic.Int64
	cutOff := outbox.PublisherFunc(func(context.Context, outbox.Event) error {
		attempts.Add(1)
		return fmt.Errorf("%w: no route", outbox.ErrUnavailable)
	})
	config := outbox.Config{Backoff: []time.Duration{}, Sweep: soon, Lease: time.Second}
	startRelay(t, pots, cutOff, config)
	pots.Pour(t, "a", "a", "b")
	eventtest.Await(t, "attempts", func() bool { return attempts.Load() > 6 })
	pots.AwaitBacklog(t, 3, 0)

	var taken eventtest.Recorder
	startRelay(t, pots, &taken, config)
	pots.AwaitBacklog(t, 0, 0)
	require.Equal(t, []int{1, 2}, taken.Versions("a")[:2])
}

func TestAnOutageOfOneDestinationHoldsBackNoOther(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	pots := eventtest.StartPots(t, db)
	for entry := range 4 {
		seed(t, db, strconv.Itoa(entry), event.PageSize)
	}
	seed(t, db, "z", 1)
	taken := eventtest.Recorder{Check: func(_ context.Context, e outbox.Event) error {
		if e.Entry != "z" {
			return outbox.ErrUnavailable
		}
		return nil
	}}
	startRelay(t, pots, &taken, outbox.Config{Lease: time.Second})
	pots.AwaitBacklog(t, 4*event.PageSize, 0)
	require.Contains(t, taken.Versions("z"), 1)
}

func TestOnlyAnOptionalEventMayGoUnheard(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	nobody := outbox.PublisherFunc(func(context.Context, outbox.Event) error { return outbox.ErrUnroutable })
	pots.Pour(t, "a")
	config := outbox.Config{Backoff: []time.Duration{0}, Lease: eventtest.Patience}
	published, err := eventtest.NewRelay(t, pots, nobody, config).Pass(t.Context())
	require.ErrorIs(t, err, outbox.ErrUnroutable)
	require.Zero(t, published)
	config.Optional = []string{"tea.pots.poured"}
	published, err = eventtest.NewRelay(t, pots, nobody, config).Pass(t.Context())
	require.NoError(t, err)
	require.Equal(t, 1, published)
}

func TestStopFinishesWhatIsUnderWayAndFreesTheLease(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	reached, release := make(chan struct{}), make(chan struct{})
	taken := eventtest.Recorder{Check: func(context.Context, outbox.Event) error { close(reached); <-release; return nil }}
	relay := startRelay(t, pots, &taken, outbox.Config{Lease: time.Hour})
	pots.Pour(t, "a")
	eventtest.Receive(t, reached)
	_, err := eventtest.NewRelay(t, pots, &taken, outbox.Config{}).Pass(t.Context())
	require.ErrorIs(t, err, outbox.ErrBusy)
	time.AfterFunc(soon, func() { close(release) })
	require.NoError(t, relay.Stop(t.Context()))
	require.Len(t, taken.Events(), 1)
	require.Empty(t, drain(t, pots))
}

func TestOnlyPublishedEventsExpireAndForeignRowsStay(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	rows := db.Collection("tea_pots_outbox")
	toa, err := bson.Marshal(bson.D{{Key: "_id", Value: "toa"}, {Key: "lane", Value: 3}, {Key: "published", Value: false}, {Key: "pending", Value: 1}})
	require.NoError(t, err)
	_, err = rows.InsertOne(t.Context(), toa)
	require.NoError(t, err)
	pots := eventtest.StartPots(t, db)
	pots.Pour(t, "a")
	events := drain(t, pots)
	require.Len(t, events, 1)
	pots.Pour(t, "b")

	expiring, err := rows.CountDocuments(t.Context(), bson.D{{Key: "expires", Value: bson.D{{Key: "$exists", Value: true}}}})
	require.NoError(t, err)
	require.EqualValues(t, 1, expiring)
	published, err := pots.Store.Get(t.Context(), events[0].ID)
	require.NoError(t, err)
	require.Equal(t, event.Published, published.State())
	require.WithinDuration(t, time.Now().Add(24*time.Hour), published.Expires, 10*time.Minute)
	kept, err := rows.FindOne(t.Context(), bson.D{{Key: "_id", Value: "toa"}}).Raw()
	require.NoError(t, err)
	require.Equal(t, bson.Raw(toa), kept)
	require.ErrorIs(t, pots.Store.Abandon(t.Context(), "toa"), event.ErrNotFound)

	_, err = rows.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.D{{Key: "at", Value: 1}}, Options: options.Index().SetExpireAfterSeconds(3600)})
	require.NoError(t, err)
	require.ErrorContains(t, eventtest.NewRelay(t, pots, &eventtest.Recorder{}, outbox.Config{}).Start(t.Context()), `dropIndex("at_1")`)
}

func TestADamagedRowIsParked(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	seed(t, db, "a", 2)
	seed(t, db, "b", 1)
	_, err := db.Collection("tea_pots_outbox").UpdateByID(t.Context(), "a-1", bson.M{"$set": bson.M{"at": "soon"}})
	require.NoError(t, err)
	pots := eventtest.StartPots(t, db)
	_, err = eventtest.NewRelay(t, pots, &eventtest.Recorder{}, outbox.Config{Lease: eventtest.Patience}).Pass(t.Context())
	require.ErrorContains(t, err, "damaged")
	pots.AwaitBacklog(t, 2, 1)
	require.NoError(t, pots.Store.Abandon(t.Context(), "a-1"))
	require.Equal(t, "a-2", drain(t, pots)[0].ID)
}

func TestNewRelayRefusesABadConfig(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	for _, config := range []outbox.Config{{Retention: -1}, {Backoff: []time.Duration{-1}}, {Concurrency: -1}, {Lease: 5}} {
		_, err := outbox.NewRelay(pots, &eventtest.Recorder{}, config)
		require.Error(t, err, "%+v", config)
	}
	_, err := outbox.NewRelay(pots, nil, outbox.Config{})
	require.ErrorContains(t, err, "publisher")
}

func TestALargeBacklogBehindAStuckEventDelaysNoOtherEntry(t *testing.T) {
	t.Parallel()
	pots := eventtest.StartPots(t, oncetest.Database(t))
	_, err := pots.PourOne.Call(t.Context(), operation.Request{ID: "large", Entry: "a"}, func(ctx context.Context) (err error) {
		for range 1000 {
			err = errors.Join(err, outbox.Emit(ctx, "poured", strings.Repeat("x", 16_500)))
		}
		return err
	})
	require.NoError(t, err)
	pots.Pour(t, "b")
	passed := make(chan struct{})
	eventtest.Start(t, eventtest.NewRelay(t, pots, outbox.PublisherFunc(func(_ context.Context, e outbox.Event) error {
		if e.Entry == "b" {
			close(passed)
		}
		select {
		case <-passed:
		case <-t.Context().Done():
		}
		return nil
	}), outbox.Config{Lease: eventtest.Patience}))
	eventtest.Receive(t, passed)
	pots.AwaitBacklog(t, 0, 0)
}
