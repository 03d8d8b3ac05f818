package outbox_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

func TestAnOutboxWorksBehindMongos(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartSharded(t.Context(), servers.MongoConfig{})
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	client, err := mongo.Connect(options.Client().ApplyURI(cluster.URI))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	db := client.Database("tea")
	firstEmits(t, db)

	// An entry's events are now spread over both shards.
	shard := bson.D{{Key: "shardCollection", Value: "tea.tea_pots_outbox"}, {Key: "key", Value: bson.M{"_id": "hashed"}}}
	require.NoError(t, client.Database("admin").RunCommand(t.Context(), shard).Err())
	pots := eventtest.StartPots(t, db)
	var taken eventtest.Recorder
	startRelay(t, pots, &taken, outbox.Config{Lease: eventtest.Patience})
	pots.PourMany(t, 4, 10)
	pots.AwaitBacklog(t, 0, 0)
	for pot := range 4 {
		require.Equal(t, eventtest.UpTo(10), taken.Versions(strconv.Itoa(pot)))
	}
}

func TestALostReplyFromMongoDBRepeatsNoEvent(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	proxy, err := wire.Start(oncetest.URI(t))
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	pots := eventtest.StartPots(t, oncetest.Connect(t, db, proxy.Options()))
	seed(t, db, "a", 5)
	reads, marks := proxy.DropReplies("find", 3), proxy.DropReplies("update", 3)
	require.Len(t, drain(t, pots), 5)
	require.Equal(t, []int{3, 3}, []int{reads.Fired(), marks.Fired()})
}

func TestABacklogIsDrainedInBatches(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	const entries, each = 30, 100
	for entry := range entries {
		seed(t, db, strconv.Itoa(entry), each)
	}
	var commands wire.Counter
	pots := eventtest.StartPots(t, oncetest.Connect(t, db, options.Client().SetMonitor(commands.Monitor())))
	commands.Reset()
	require.Len(t, drain(t, pots), entries*each)
	require.Less(t, commands.Counts()["find"], 3*entries*each/event.PageSize)
	require.Less(t, commands.Total(), entries*each/10)
}

func TestTheBacklogAndItsAgeAreMetrics(t *testing.T) {
	t.Parallel()
	db, reader := oncetest.Database(t), sdkmetric.NewManualReader()
	pots := eventtest.Start(t, eventtest.NewPots(db, operation.Config{Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))}))
	seed(t, db, "a", 11)
	startRelay(t, pots, outbox.PublisherFunc(func(context.Context, outbox.Event) error { return outbox.ErrRejected }), outbox.Config{})
	pots.AwaitBacklog(t, 11, 1)

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	values := map[string]float64{}
	for _, metric := range collected.ScopeMetrics[0].Metrics {
		switch data := metric.Data.(type) {
		case metricdata.Gauge[int64]:
			values[metric.Name] = float64(data.DataPoints[0].Value)
		case metricdata.Gauge[float64]:
			values[metric.Name] = data.DataPoints[0].Value
		}
	}
	require.Equal(t, []float64{11, 1}, []float64{values["oncebox.outbox.backlog"], values["oncebox.outbox.parked"]})
	require.InDelta(t, (12 * time.Minute).Seconds(), values["oncebox.outbox.age"], (2 * time.Minute).Seconds())
}

func TestAStoppedRelayLeavesNoGoroutine(t *testing.T) {
	pots := eventtest.StartPots(t, oncetest.Database(t))
	pots.Pour(t, "a")
	before := goleak.IgnoreCurrent()
	relay := startRelay(t, pots, &eventtest.Recorder{}, outbox.Config{})
	pots.AwaitBacklog(t, 0, 0)
	require.NoError(t, relay.Stop(t.Context()))
	goleak.VerifyNone(t, before)
}
