package operation_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func nothing[E any](context.Context, *E, struct{}) (*struct{}, error) { return nil, nil }

func TestStartReportsEveryMismatchTogether(t *testing.T) {
	t.Parallel()
	c := operation.NewComponent(oncetest.Database(t), parse(t, `
name: shop
entity: {storage: sql, properties: {userId: {type: string}}}
operations:
  charge: {once: true}
  peek: {once: true}
  look: {type: observation}
  raw: {type: unmanaged}
`), operation.Config{Retention: time.Minute})
	type untagged struct{ UserID string }
	operation.Transition(c, "chrage", nothing[Pot])
	operation.Observation(c, "peek", nothing[Pot])
	operation.Transition(c, "look", nothing[Pot])
	operation.Transition(c, "raw", nothing[Pot])
	operation.Transition(c, "twice", nothing[untagged])
	operation.Assignment(c, "twice", nothing[Pot])
	operation.Default[struct{}, Pot](c, "stream")
	operation.Default[struct{}, Pot](c, "transit")
	unknown := operation.Default[struct{}, Pot](c, "nonesuch")
	err := c.Start(t.Context())
	is(t, err, inbox.ErrNoTransactions)
	mentions(t, err, "default.shop", `"sql"`, "600", `"chrage" is bound but not declared`, "peek", "look", `"raw": streams and unmanaged operations are not supported`,
		`"stream": streams`, `"transit": it exists only`, "bound twice", `json:"userId"`, "make it a *int64", `"nonesuch" is none`)
	_, err = unknown.Call(t.Context(), on("a"), struct{}{})
	is(t, err, inbox.ErrStopped)
}

func TestStartRefusesAStandaloneServer(t *testing.T) {
	t.Parallel()
	server := must(servers.StartStandalone(t.Context(), servers.MongoConfig{}))
	defer server.Stop()
	db := server.Members[0].Client().Database("tea")
	err := bindPots(db, parse(t, potsManifest), operation.Config{}).Start(t.Context())
	is(t, err, inbox.ErrNoTransactions)
	mentions(t, err, "tea.pots", "mongodb", "standalone")
	_, err = inbox.Open(t.Context(), db.Collection("orders"), inbox.Config{})
	is(t, err, inbox.ErrNoTransactions)
	mentions(t, err, "orders", "mongodb", "standalone")
}

func TestAShardedCluster(t *testing.T) {
	t.Parallel()
	cluster := must(servers.StartSharded(t.Context(), servers.MongoConfig{}))
	t.Cleanup(cluster.Stop)
	client := must(mongo.Connect(options.Client().ApplyURI(cluster.URI)))
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	shard := func(namespace, field string) {
		ok(t, client.Database("admin").RunCommand(t.Context(), bson.D{{Key: "shardCollection", Value: namespace}, {Key: "key", Value: bson.M{field: "hashed"}}}).Err())
	}
	shard("wrong.tea_pots_inbox", "entry")
	mentions(t, bindPots(client.Database("wrong"), parse(t, potsManifest), operation.Config{}).Start(t.Context()), "tea.pots", "sharded on \"entry\"")

	shard("right.tea_pots", "_id")
	shard("right.tea_pots_inbox", "_id")
	db := client.Database("right")
	instances := []*pots{startPots(t, db), startPots(t, db)}
	for _, r := range together(120, func(i int) (Pot, error) {
		return instances[i%2].add.Call(t.Context(), operation.Request{ID: chainOf(i / 2), Entry: fmt.Sprint(i / 2 % 6)}, Add{Cents: 1})
	}) {
		ok(t, r.err)
	}
	_, err := instances[0].add.Call(t.Context(), on("0"), Add{Cents: -11})
	is(t, err, errInsufficient)
	equal(t, "balance", must(instances[1].observe.Call(t.Context(), on("0"), struct{}{})).Balance, 10)
	equal(t, "records", count(t, db, "tea_pots_inbox"), 60)

	// mongos takes a request to end a session to every member, and takes no other until all have answered.
	t.Run("a silent member keeps no abandoned transaction open", func(t *testing.T) {
		ok(t, client.Database("admin").RunCommand(t.Context(), bson.D{{Key: "enableSharding", Value: "near"}, {Key: "primaryShard", Value: servers.ShardName(0)}}).Err())
		orders := client.Database("near").Collection("orders")
		must(orders.InsertOne(t.Context(), bson.M{"_id": "a"}))
		box := must(inbox.Open(t.Context(), orders, inbox.Config{}))
		defer func() { ok(t, box.Close(t.Context())) }()
		silent := cluster.Shards[1].Members[0]
		ok(t, silent.Freeze())
		defer func() { ok(t, silent.Thaw()) }()
		soon, stop := context.WithTimeout(t.Context(), 15*time.Second)
		defer stop()
		for range 4 {
			ctx, leave := context.WithCancel(soon)
			_, err := inbox.Once(ctx, box, "pay", chain.New(), func(ctx context.Context) (bool, error) {
				_, err := orders.UpdateByID(ctx, "a", bson.M{"$inc": bson.M{"paid": 1}})
				if err == nil {
					leave()
				}
				return true, err
			})
			leave()
			is(t, err, context.Canceled)
		}
	})
}

func TestManyInstancesStartTogether(t *testing.T) {
	t.Parallel()
	db, m := oncetest.Database(t), parse(t, potsManifest)
	for i, r := range together(12, func(i int) (*pots, error) {
		p := bindPots(db, m, operation.Config{Retention: time.Duration(i+1) * time.Hour})
		return p, p.Start(t.Context())
	}) {
		ok(t, r.err)
		request := on("a")
		must(r.reply.add.Call(t.Context(), request, Add{}))
		record := stored(t, db, "tea_pots_inbox", string(request.ID))
		equal(t, "window", record.Lookup("expires").Time().Sub(record.Lookup("at").Time()), time.Duration(i+1)*time.Hour)
		ok(t, r.reply.Stop(t.Context()))
	}
	indexes := must(db.Collection("tea_pots_inbox").Indexes().ListSpecifications(t.Context()))
	equal(t, "indexes", fmt.Sprint(len(indexes), indexes[1].Name, *indexes[1].ExpireAfterSeconds), "2inbox_expires0")
}

func TestAComponentWithNoOnceHasNoInbox(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	start(t, component(t, db, "name: plain\nentity: {properties: {}}"))
	equal(t, "inboxes", len(must(db.ListCollectionNames(t.Context(), bson.M{"name": "default_plain_inbox"}))), 0)
}

// It is not parallel, since it counts goroutines.
func TestStopLetsRunningCallsFinishAndLeavesNothing(t *testing.T) {
	db := oncetest.Database(t)
	startPots(t, db) // so that the driver's own goroutines exist
	existing := goleak.IgnoreCurrent()
	p, pause := startPots(t, db), newPause(t)
	running := later(func() (Pot, error) {
		return p.addOrLose.Call(t.Context(), on("a"), Add{Cents: 1, Then: func(ctx context.Context, pot *Pot) error {
			_ = pause.then(ctx, pot)
			_, err := p.add.Call(ctx, operation.Request{Entry: "b"}, Add{Cents: 1})
			return err
		}})
	})
	<-pause.reached
	stopped := later(func() (struct{}, error) { return struct{}{}, p.Stop(t.Context()) })
	for err := error(nil); !errors.Is(err, inbox.ErrStopped); {
		_, err = p.add.Call(t.Context(), on("c"), Add{})
	}
	pause.resume()
	must(running())
	must(stopped())
	equal(t, "balances", balance(t, db, "a")+balance(t, db, "b"), 2)
	equal(t, "listings of other instances", count(t, db, "oncebox_sessions"), 1)
	ok(t, p.Stop(t.Context()))
	is(t, p.Start(t.Context()), inbox.ErrStopped)
	goleak.VerifyNone(t, existing)
}

func TestLogsSpansAndMetricsTellOutcomesButNoValues(t *testing.T) {
	t.Parallel()
	var logs bytes.Buffer
	spans, metrics := tracetest.NewSpanRecorder(), metric.NewManualReader()
	p := bindPots(oncetest.Database(t), parse(t, potsManifest), operation.Config{
		Logger:  zerolog.New(zerolog.SyncWriter(&logs)),
		Traces:  trace.NewTracerProvider(trace.WithSpanProcessor(spans)),
		Metrics: metric.NewMeterProvider(metric.WithReader(metrics)),
	})
	ok(t, p.Start(t.Context()))
	request := on("a")
	nested := Add{Label: "secret", Then: func(ctx context.Context, _ *Pot) error {
		_, err := p.addUnguarded.Call(ctx, operation.Request{Entry: "b"}, Add{})
		return err
	}}
	for _, r := range []operation.Request{request, request, {Entry: "a"}} {
		_, _ = p.add.Call(t.Context(), r, nested)
	}
	_, _ = p.add.Call(t.Context(), on("a"), Add{Cents: -1})
	_, _ = p.add.Call(t.Context(), on("a"), Add{Then: func(context.Context, *Pot) error { panic("secret") }})
	ok(t, p.Stop(t.Context()))

	equal(t, "logs hold a value", strings.Contains(logs.String(), "secret"), false)
	equal(t, "logs hold the panic's stack", strings.Contains(logs.String(), "component_test.go"), true)
	ended := spans.Ended()
	equal(t, "the nested call's parent", ended[0].Parent().SpanID(), ended[1].SpanContext().SpanID())

	var collected metricdata.ResourceMetrics
	ok(t, metrics.Collect(t.Context(), &collected))
	outcomes := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if sum, isSum := m.Data.(metricdata.Sum[int64]); isSum && m.Name == "oncebox.calls" {
			for _, point := range sum.DataPoints {
				outcome, _ := point.Attributes.Value("outcome")
				outcomes[outcome.AsString()] += point.Value
				equal(t, "labels", point.Attributes.Len(), 3)
			}
		}
	}
	equal(t, "outcomes", fmt.Sprint(outcomes), "map[committed:2 failed:1 refused:1 replayed:1 unstamped:1]")
}

func TestTheLibraryLinksNoTestBrokerOrCLICode(t *testing.T) {
	t.Parallel()
	linked := must(exec.Command("go", "list", "-deps", ".", "../inbox").Output())
	equal(t, "the driver is listed", bytes.Contains(linked, []byte("mongo-driver")), true)
	equal(t, "unwanted packages", string(regexp.MustCompile(`(?m)^(testing|.*(testcontainers|amqp|cobra|oncetest|otel/sdk).*)$`).Find(linked)), "")
}
