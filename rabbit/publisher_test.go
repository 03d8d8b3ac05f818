package rabbit_test

import (
	"bytes"
	"crypto/tls"
	"strconv"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/rabbit"
)

func TestAMessageIsPersistentAndCarriesTheEventsID(t *testing.T) {
	s := newSite(t)
	queue, channel := s.tap(nil)
	pots := s.relayedPots(outbox.Config{})
	pots.Pour(t, "a")
	message := s.take(channel, queue)
	row, err := pots.Store.Get(t.Context(), message.MessageId)
	require.NoError(t, err)
	require.Equal(t, row.Payload, string(message.Body))
	require.Equal(t, []any{amqp.Persistent, poured, "application/json", "tea.pots"}, []any{message.DeliveryMode, message.RoutingKey, message.ContentType, message.AppId})
	require.Equal(t, amqp.Table{
		"oncebox-label": poured, "oncebox-stream": "entry:a", "oncebox-entry": "a", "oncebox-version": int64(1), "oncebox-hops": int64(0),
	}, message.Headers)
}

func TestAnUnroutableEventIsNotMarkedAsSent(t *testing.T) {
	s := newSite(t)
	pots := s.relayedPots(outbox.Config{Backoff: []time.Duration{soon}})
	pots.Pour(t, "a", "a")
	pots.AwaitBacklog(t, 2, 1)
	parked, err := pots.Store.List(t.Context(), event.Query{OnlyParked: true})
	require.NoError(t, err)
	require.Contains(t, parked[0].Error, "no queue is bound to "+poured)

	journal := s.journal(nil)
	s.consume(journal, rabbit.ConsumerConfig{})
	require.NoError(t, pots.Store.Retry(t.Context(), parked[0].ID))
	journal.AwaitLines(t, "a", 1, 2)
}

func TestAReturnFailsOnlyItsOwnEvent(t *testing.T) {
	s := newSite(t)
	s.tap(nil)
	publisher := s.publisher()
	var senders sync.WaitGroup
	for i := range 400 {
		senders.Go(func() {
			label, want := poured, error(nil)
			if i%3 == 0 {
				label, want = "nobody.listens", outbox.ErrUnroutable
			}
			assert.ErrorIs(t, publisher.Publish(t.Context(), outbox.Event{ID: strconv.Itoa(i), Label: label}), want)
		})
	}
	senders.Wait()
}

func TestAFullQueueParksNothingAndLetsNoEventOvertake(t *testing.T) {
	s := newSite(t)
	queue, channel := s.tap(amqp.Table{"x-max-length": 2, "x-overflow": "reject-publish"})
	pots := s.relayedPots(outbox.Config{Backoff: []time.Duration{}, Lease: eventtest.Patience})
	pots.PourMany(t, 1, 8)
	pots.AwaitBacklog(t, 6, 0)
	for version := range int64(8) {
		require.Equal(t, version+1, s.take(channel, queue).Headers["oncebox-version"])
	}
	pots.AwaitBacklog(t, 0, 0)
}

func TestAMessageOverTheBrokersLimitIsRejectedAlone(t *testing.T) {
	s := newSite(t)
	s.tap(nil)
	publisher := s.publisher()
	err := publisher.Publish(t.Context(), outbox.Event{ID: "large", Label: poured, Payload: bytes.Repeat([]byte("1"), 16<<20+1)})
	require.ErrorIs(t, err, outbox.ErrRejected)
	require.NoError(t, publisher.Publish(t.Context(), outbox.Event{ID: "small", Label: poured}))
	publisher.Close()
	require.ErrorIs(t, publisher.Publish(t.Context(), outbox.Event{ID: "late", Label: poured}), outbox.ErrUnavailable)
}

func TestABadURLIsRefusedWithoutShowingIt(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"", "broker:5672", "http://user:secret@broker", "amqp://user:secret%zz@broker", "amqp://user:secret/@broker"} {
		_, err := rabbit.NewPublisher(url, rabbit.PublisherConfig{})
		require.ErrorContains(t, err, "amqp://user:password@host")
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := rabbit.NewPublisher("amqp://broker", rabbit.PublisherConfig{TLS: &tls.Config{}})
	require.ErrorContains(t, err, "amqps://")
}
