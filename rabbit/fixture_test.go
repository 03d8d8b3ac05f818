package rabbit_test

import (
	"context"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/rabbit"
)

const (
	poured = "tea.pots.poured"
	soon   = 10 * time.Millisecond
)

// site is a test's database, and its exchange and queue, which have the database's name.
type site struct {
	*testing.T
	db        *mongo.Database
	url, name string
}

func newSite(t *testing.T) site {
	t.Parallel()
	s := siteAt(t, oncetest.AMQPURL(t))
	channel := s.channel()
	t.Cleanup(func() {
		// The broker may be the developer's own.
		for _, suffix := range []string{"", ".held", ".dead"} {
			_, _ = channel.QueueDelete(s.name+suffix, false, false, false)
		}
		_ = channel.ExchangeDelete(s.name, false, false)
	})
	return s
}

func siteAt(t *testing.T, url string) site {
	db := oncetest.Database(t)
	return site{t, db, url, db.Name()}
}

func (s site) channel() *amqp.Channel {
	connection, err := amqp.Dial(s.url)
	require.NoError(s, err)
	s.Cleanup(func() { connection.Close() })
	channel, err := connection.Channel()
	require.NoError(s, err)
	return channel
}

func (s site) publisher() *rabbit.Publisher {
	publisher, err := rabbit.NewPublisher(s.url, rabbit.PublisherConfig{Exchange: s.name})
	require.NoError(s, err)
	s.Cleanup(publisher.Close)
	return publisher
}

func (s site) relayedPots(config outbox.Config) *eventtest.Pots {
	pots := eventtest.StartPots(s, s.db)
	config.Sweep = 5 * soon
	eventtest.Start(s, eventtest.NewRelay(s, pots, s.publisher(), config))
	return pots
}

func (s site) journal(check func(context.Context, eventtest.Poured) error) *eventtest.Journal {
	return eventtest.Start(s, eventtest.NewJournal(s.db, "journal", operation.Config{}, check))
}

func (s site) consume(journal *eventtest.Journal, config rabbit.ConsumerConfig) *rabbit.Consumer {
	config.Exchange, config.Queue = s.name, s.name
	consumer, err := rabbit.NewConsumer(s.url, journal.Set, config)
	require.NoError(s, err)
	return eventtest.Start(s, consumer)
}

// tap returns a copy of each event from now on.
func (s site) tap(arguments amqp.Table) (queue string, channel *amqp.Channel) {
	channel = s.channel()
	require.NoError(s, channel.ExchangeDeclare(s.name, amqp.ExchangeTopic, true, false, false, false, nil))
	declared, err := channel.QueueDeclare("", false, false, true, false, arguments)
	require.NoError(s, err)
	require.NoError(s, channel.QueueBind(declared.Name, poured, s.name, false, nil))
	return declared.Name, channel
}

// take waits for a message and removes it.
func (s site) take(channel *amqp.Channel, queue string) (message amqp.Delivery) {
	s.Helper()
	eventtest.Await(s, "a message in "+queue, func() (found bool) {
		message, found, _ = channel.Get(queue, true)
		return found
	})
	return message
}
