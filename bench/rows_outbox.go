package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
	"github.com/oncebox/oncebox/rabbit"
)

const (
	outboxCollection = potsCollection + event.Suffix
	depositedLabel   = "bench.pots.deposited"

	// A round shorter than a second only shows that the row works, and takes the trial backlog.
	fullBacklog, trialBacklog = 1_000_000, 20_000
	// idleGap lets the relay finish its marks and fall asleep before each call.
	idleGap = 10 * time.Millisecond

	backlogSize = "backlog"
	drainHeap   = "peak heap MiB"
)

var emitting = product{also: func(ctx context.Context, reply receipt) error { return outbox.Emit(ctx, "deposited", reply) }}

func outboxRows() []row {
	oneAtATime := side{name: "one-at-a-time", measure: drainOneAtATime}
	loneCall := side{name: "lone-call", open: oncebox.open}
	return []row{{
		name: "outbox/emit", title: "64 callers, each call emits an event",
		sides: []side{
			{name: "oncebox", open: emitting.open, check: checkEmitted},
			{name: "oncebox-relayed", open: openRelayed, check: checkEmitted},
			{name: tight.name, open: openTightEmitting, check: checkEmitted},
		},
		targets: []target{faster(2.5, tight)},
	}, {
		name: "extra/outbox/drain", title: "draining a backlog of events into a publisher that only checks their order",
		sides:   []side{{name: "oncebox", measure: drainByRelay}, oneAtATime},
		targets: []target{faster(5, oneAtATime)},
		rounds:  1,
	}, {
		name: "extra/outbox/idle", title: "1 caller, from the commit to the receiver's handler",
		work:  workload{callers: 1},
		sides: []side{{name: "rabbitmq", measure: idleLatency(throughRabbit)}, {name: "in-process", measure: idleLatency(inProcess)}, loneCall},
		targets: []target{
			{figure: p50, relation: atMost, bound: 3, against: loneCall.name},
			{of: "in-process", figure: p50, relation: atMost, bound: 3, against: loneCall.name},
		},
	}}
}

func (s *stage) outbox() event.Store { return event.Open(s.db, outboxCollection) }

func eventDocument(entry string, version int64) bson.Raw {
	row := event.Row{
		ID: string(chain.New()), Label: depositedLabel, Stream: event.EntryStream(entry), Entry: entry, Version: version,
		Payload: fmt.Sprintf(`{"balance":%d}`, version-1), At: time.Now(),
	}
	return row.Document()
}

func openTightEmitting(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	if err := s.outbox().CreateIfMissing(ctx); err != nil {
		return nil, err
	}
	events := db.Collection(outboxCollection)
	return tightTransaction{also: func(ctx context.Context, _ *mongo.Database, c call, reply receipt) error {
		_, err := events.InsertOne(ctx, eventDocument(c.entry, reply.Balance+1))
		return err
	}}.open(ctx, s, db)
}

func checkEmitted(ctx context.Context, s *stage) error {
	got, err := s.db.Collection(outboxCollection).CountDocuments(ctx, bson.M{})
	if err == nil && got != s.total() {
		return fmt.Errorf("the outbox has %d events after %d acknowledged calls", got, s.total())
	}
	return err
}

// openRelayed shares the machine with a relay, whose publisher does nothing.
func openRelayed(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	return startRelayed(ctx, s, db, outbox.PublisherFunc(func(context.Context, outbox.Event) error { return nil }))
}

func startRelayed(ctx context.Context, s *stage, db *mongo.Database, publisher outbox.Publisher) (serve, error) {
	pots, deposit, err := emitting.start(ctx, s, db)
	if err != nil {
		return nil, err
	}
	relay, err := outbox.NewRelay(pots, publisher, outbox.Config{})
	if err != nil {
		return nil, err
	}
	s.atEnd(relay.Stop)
	return func(ctx context.Context, c call) (receipt, error) {
		return deposit.Call(ctx, operation.Request{ID: c.id, Entry: c.entry}, amount{Cents: c.cents})
	}, relay.Start(ctx)
}

// orderCheck is a publisher that fails unless each entry's versions come once and in order.
type orderCheck map[string]*atomic.Int64

func (o orderCheck) Publish(_ context.Context, e outbox.Event) error {
	if want := o[e.Entry].Add(1); e.Version != want {
		return fmt.Errorf("%w: entry %s got version %d in place of %d", outbox.ErrRejected, e.Entry, e.Version, want)
	}
	return nil
}

// measureDrain seeds a backlog spread over the entries, and times a drain of all or part of it.
func measureDrain(ctx context.Context, s *stage, drain func(*mongo.Database, outbox.Publisher) (int, error)) (figures, error) {
	backlog, entries, publisher := fullBacklog, s.work.entries, orderCheck{}
	if s.length < time.Second {
		backlog = trialBacklog
	}
	for i := range entries {
		publisher[entryID(i)] = new(atomic.Int64)
	}
	db, err := s.connect()
	err = errors.Join(err, s.outbox().CreateIfMissing(ctx),
		s.insert(ctx, outboxCollection, backlog, func(i int) bson.Raw { return eventDocument(entryID(i%entries), int64(i/entries+1)) }),
		s.server.admin(ctx, bson.D{{Key: "fsync", Value: 1}}).Err())
	if err != nil {
		return nil, err
	}
	peak, began := watchHeap(ctx), time.Now()
	published, err := drain(db, publisher)
	f := figures{rate: float64(published) / time.Since(began).Seconds(), drainHeap: peak(), backlogSize: float64(backlog)}
	f[commands] = float64(s.traffic.commands.Load()) / float64(max(published, 1))
	left, countErr := s.outbox().Backlog(ctx)
	if err = errors.Join(err, countErr); err == nil && int(left.Pending) != backlog-published {
		err = fmt.Errorf("%d of %d events are pending after %d were published", left.Pending, backlog, published)
	}
	return f, err
}

// watchHeap samples the heap, garbage included, until the highest reading is asked for.
func watchHeap(ctx context.Context) (peakMiB func() float64) {
	runtime.GC()
	ctx, stop := context.WithCancel(ctx)
	result := make(chan float64)
	go func() {
		var peak uint64
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for ended := false; !ended; ended = pause(ctx, 10*time.Millisecond) != nil {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
		}
		result <- float64(peak) / mebibyte
	}()
	return func() float64 { stop(); return <-result }
}

func drainByRelay(ctx context.Context, s *stage) (figures, error) {
	return measureDrain(ctx, s, func(db *mongo.Database, publisher outbox.Publisher) (int, error) {
		pots, _, err := emitting.start(ctx, s, db)
		if err != nil {
			return 0, err
		}
		relay, err := outbox.NewRelay(pots, publisher, outbox.Config{})
		if err != nil {
			return 0, err
		}
		return relay.Pass(ctx)
	})
}

// drainOneAtATime works for the length of a round, since the whole backlog would take too long.
func drainOneAtATime(ctx context.Context, s *stage) (figures, error) {
	return measureDrain(ctx, s, func(db *mongo.Database, publisher outbox.Publisher) (published int, err error) {
		events := db.Collection(outboxCollection)
		earliest := options.FindOneAndUpdate().SetSort(bson.D{{Key: "stream", Value: 1}, {Key: "version", Value: 1}, {Key: "position", Value: 1}})
		// Starting at the last stream spares each claim a walk over the index's deleted keys.
		var row event.Row
		for began := time.Now(); time.Since(began) < s.length && err == nil; published++ {
			unclaimed := bson.M{"stream": bson.M{"$gte": row.Stream}, "claimed": nil}
			if err := events.FindOneAndUpdate(ctx, unclaimed, bson.M{"$set": bson.M{"claimed": time.Now()}}, earliest).Decode(&row); err != nil {
				return published, err
			}
			if err = publisher.Publish(ctx, outbox.Event{Entry: row.Entry, Version: row.Version}); err == nil {
				_, err = events.UpdateByID(ctx, row.ID, bson.M{"$unset": bson.M{"stream": 1}, "$set": bson.M{"expires": time.Now().Add(retention)}})
			}
		}
		return published, err
	})
}

// transport returns a publisher whose events reach the set.
type transport func(ctx context.Context, s *stage, set *receiver.Set) (outbox.Publisher, error)

func inProcess(_ context.Context, _ *stage, set *receiver.Set) (outbox.Publisher, error) {
	return receiver.Publisher(set), nil
}

func throughRabbit(ctx context.Context, s *stage, set *receiver.Set) (outbox.Publisher, error) {
	broker, err := servers.StartRabbit(ctx)
	if err != nil {
		return nil, err
	}
	s.atEnd(func(context.Context) error { broker.Stop(); return nil })
	consumer, consumerErr := rabbit.NewConsumer(broker.URL, set, rabbit.ConsumerConfig{})
	publisher, err := rabbit.NewPublisher(broker.URL, rabbit.PublisherConfig{})
	if err := errors.Join(consumerErr, err); err != nil {
		return nil, err
	}
	s.atEnd(func(ctx context.Context) error { publisher.Close(); return consumer.Stop(ctx) })
	return publisher, consumer.Start(ctx)
}

// listen starts a receiver that reports when each event reaches its handler.
func listen(ctx context.Context, s *stage, via transport, arrivals chan<- time.Time) (serve, error) {
	m, err := manifest.Parse([]byte("{name: listener, receivers: {" + depositedLabel + ": hear}}"))
	listener := operation.NewComponent(nil, m, operation.Config{})
	operation.StatelessEffect(listener, "hear", func(context.Context, receipt) (struct{}, error) {
		arrivals <- time.Now()
		return struct{}{}, nil
	})
	s.atEnd(listener.Stop)
	set, setErr := receiver.New(listener, receiver.Config{})
	db, dbErr := s.connect()
	if err := errors.Join(err, setErr, dbErr, listener.Start(ctx)); err != nil {
		return nil, err
	}
	publisher, err := via(ctx, s, set)
	if err != nil {
		return nil, err
	}
	return startRelayed(ctx, s, db, publisher)
}

// idleLatency makes one call at a time, and measures from its reply to its event's arrival.
func idleLatency(via transport) func(context.Context, *stage) (figures, error) {
	return func(ctx context.Context, s *stage) (figures, error) {
		const warmUp = 20
		arrivals := make(chan time.Time, 1)
		deposit, err := listen(ctx, s, via, arrivals)
		if err != nil {
			return nil, err
		}
		var latencies histogram
		next, began := s.work.calls(0), time.Now()
		for n := 0; n <= warmUp || time.Since(began) < s.length; n++ {
			c := next()
			_, err := deposit(ctx, c)
			committed := time.Now()
			if err != nil {
				return nil, err
			}
			s.acknowledge(c)
			select {
			case arrived := <-arrivals:
				if n < warmUp {
					began = time.Now()
				} else {
					latencies.add(arrived.Sub(committed))
				}
			case <-time.After(stuckAfter):
				return nil, errors.New("an event never arrived")
			}
			if err := pause(ctx, idleGap); err != nil {
				return nil, err
			}
		}
		return figures{p50: latencies.milliseconds(0.5), p99: latencies.milliseconds(0.99)}, nil
	}
}
