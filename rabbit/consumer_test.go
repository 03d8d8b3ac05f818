package rabbit_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/rabbit"
)

// send publishes as another producer would.
func (s site) send(channel *amqp.Channel, id, body string) { s.sendTo(channel, "a", id, body) }

func (s site) sendTo(channel *amqp.Channel, entry, id, body string) {
	require.NoError(s, channel.PublishWithContext(s.Context(), s.name, poured, false, false, amqp.Publishing{
		MessageId: id, Body: []byte(body), Headers: amqp.Table{"oncebox-entry": entry, "oncebox-stream": "entry:" + entry, "own": "kept"},
	}))
}

func TestAMessageThatArrivesTwiceHasOneEffect(t *testing.T) {
	s := newSite(t)
	journal, channel := s.journal(nil), s.channel()
	s.consume(journal, rabbit.ConsumerConfig{})
	for _, n := range []string{"1", "1", "2", "1", "3"} {
		s.send(channel, n, `{"n":`+n+`}`)
	}
	journal.AwaitLines(t, "a", 1, 2, 3)
}

func TestEntriesKeepTheirOrderThroughRetriesAndAChangeOfInstance(t *testing.T) {
	s := newSite(t)
	var calls atomic.Int64
	halfway := make(chan struct{})
	flaky := func(context.Context, eventtest.Poured) error {
		call := calls.Add(1)
		if call == 60 {
			close(halfway)
		}
		if call%7 == 0 {
			return errors.New("not now")
		}
		return nil
	}
	config := rabbit.ConsumerConfig{Backoff: []time.Duration{soon, soon, soon, soon, soon, soon, soon, soon, soon, soon}}
	journal := s.journal(flaky)
	first := s.consume(journal, config)
	s.consume(s.journal(flaky), config)
	pots := eventtest.StartPots(t, s.db)
	pots.PourMany(t, 6, 25)
	eventtest.Start(t, eventtest.NewRelay(t, pots, s.publisher(), outbox.Config{}))
	eventtest.Receive(t, halfway)
	require.NoError(t, first.Stop(t.Context()))
	for pot := range 6 {
		journal.AwaitLines(t, strconv.Itoa(pot), eventtest.UpTo(25)...)
	}
}

func TestWhatCannotBeDeliveredIsDeadLetteredWithItsCause(t *testing.T) {
	s := newSite(t)
	var failures, refusals atomic.Int64
	var mended atomic.Bool
	journal := s.journal(func(_ context.Context, in eventtest.Poured) error {
		switch {
		case in.N == 1 && !mended.Load():
			failures.Add(1)
			return errors.New("out of ink")
		case in.N == 2:
			refusals.Add(1)
			return operation.Refuse("CLOSED")
		}
		return nil
	})
	s.consume(journal, rabbit.ConsumerConfig{Backoff: []time.Duration{soon, soon}})
	channel := s.channel()
	cases := [][3]string{{"failing", `{"n":1}`, "out of ink"}, {"refused", `{"n":2}`, "CLOSED"}, {"", `{"n":3}`, "no id"}, {"garbled", `{"n`, "not valid JSON"}}
	for _, c := range cases {
		s.send(channel, c[0], c[1])
	}
	s.send(channel, "fine", `{"n":4}`)
	journal.AwaitLines(t, "a", 4)
	require.Equal(t, []int64{3, 1}, []int64{failures.Load(), refusals.Load()})

	var letters []amqp.Delivery
	for _, c := range cases {
		letter := s.take(channel, s.name+".dead")
		require.Equal(t, []any{c[0], c[1], "kept"}, []any{letter.MessageId, string(letter.Body), letter.Headers["own"]})
		require.Contains(t, letter.Headers["oncebox-error"], c[2])
		letters = append(letters, letter)
	}
	// An operator moves one back, which replaces its routing key.
	mended.Store(true)
	again := amqp.Publishing{MessageId: letters[0].MessageId, Headers: letters[0].Headers, Body: letters[0].Body}
	require.NoError(t, channel.PublishWithContext(t.Context(), "", s.name, false, false, again))
	journal.AwaitLines(t, "a", 4, 1)
}

func TestAMessageWaitsOutAReceiverThatIsDown(t *testing.T) {
	s := newSite(t)
	spans := tracetest.NewSpanRecorder()
	journal := eventtest.NewJournal(s.db, "journal", operation.Config{}, nil)
	s.consume(journal, rabbit.ConsumerConfig{Backoff: []time.Duration{}, Traces: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))})
	s.send(s.channel(), "1", `{"n":1}`)
	eventtest.Await(t, "several attempts", func() bool { return len(spans.Ended()) >= 3 })
	eventtest.Start(t, journal).AwaitLines(t, "a", 1)
}

func TestAMessageIsAcknowledgedOnlyAfterItsCommit(t *testing.T) {
	s := newSite(t)
	reached := make(chan struct{})
	stuck := s.consume(s.journal(func(ctx context.Context, _ eventtest.Poured) error {
		close(reached)
		<-ctx.Done()
		return ctx.Err()
	}), rabbit.ConsumerConfig{Backoff: []time.Duration{}})
	s.send(s.channel(), "1", `{"n":1}`)
	eventtest.Receive(t, reached)
	ended, end := context.WithCancel(t.Context())
	end()
	require.ErrorIs(t, stuck.Stop(ended), context.Canceled)
	journal := s.journal(nil)
	s.consume(journal, rabbit.ConsumerConfig{})
	journal.AwaitLines(t, "a", 1)
}

func TestOneTraceAndOneChainCrossTheBroker(t *testing.T) {
	s := newSite(t)
	spans := tracetest.NewSpanRecorder()
	config := operation.Config{Traces: sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))}
	hops := make(chan int, 1)
	journal := eventtest.Start(t, eventtest.NewJournal(s.db, "journal", config, func(ctx context.Context, _ eventtest.Poured) error {
		hops <- lineage.Serving(ctx).Hops
		return nil
	}))
	s.consume(journal, rabbit.ConsumerConfig{Traces: config.Traces})
	pots := eventtest.Start(t, eventtest.NewPots(s.db, config))
	eventtest.Start(t, eventtest.NewRelay(t, pots, s.publisher(), outbox.Config{Lease: eventtest.Patience}))
	_, err := pots.PourOne.Call(lineage.Serve(t.Context(), &lineage.Invocation{Hops: 4}), operation.Request{ID: chain.New(), Entry: "a"}, nil)
	require.NoError(t, err)
	require.Equal(t, 6, eventtest.Receive(t, hops))

	eventtest.Await(t, "the spans", func() bool { return len(spans.Ended()) == 4 })
	children := map[trace.SpanID]sdktrace.ReadOnlySpan{}
	for _, span := range spans.Ended() {
		children[span.Parent().SpanID()] = span
	}
	var line []string
	for span := children[trace.SpanID{}]; span != nil; span = children[span.SpanContext().SpanID()] {
		line = append(line, span.Name())
	}
	require.Equal(t, []string{"tea.pots.pour", "publish " + poured, "consume " + s.name, "tea.journal.note"}, line)
}

func TestAConsumerRefusesWhatItCouldNotKeep(t *testing.T) {
	s := newSite(t)
	set := eventtest.NewJournal(s.db, "journal", operation.Config{Retention: 10 * time.Minute}, nil).Set
	_, err := rabbit.NewConsumer(s.url, set, rabbit.ConsumerConfig{Backoff: []time.Duration{9 * time.Minute}})
	require.ErrorContains(t, err, "retried for 600 seconds")
	_, err = rabbit.NewConsumer(s.url, set, rabbit.ConsumerConfig{Prefetch: rabbit.MaxPrefetch + 1})
	require.ErrorContains(t, err, "Prefetch")

	_, err = s.channel().QueueDeclare(s.name, true, false, false, false, nil)
	require.NoError(t, err)
	consumer, err := rabbit.NewConsumer(s.url, set, rabbit.ConsumerConfig{Exchange: s.name, Queue: s.name})
	require.NoError(t, err, "the default schedule fits the shortest window")
	require.ErrorContains(t, consumer.Start(t.Context()), "declare the quorum queue")
}
