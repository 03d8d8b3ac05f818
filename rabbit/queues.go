package rabbit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/oncebox/oncebox/internal/background"
	"github.com/oncebox/oncebox/internal/event"
)

const (
	heldSuffix = ".held"
	deadSuffix = ".dead"
	// maxRedeliveries is how often a message may come back unanswered, as one that crashes its consumer does.
	maxRedeliveries = 20
	// newQueueRest is how long a queue stays out of use after we have made it. RabbitMQ saves a quorum
	// queue's registration a second after it has answered the declaration, and does not say when. A crash
	// in between loses the messages that the queue has confirmed, and leaves it without a leader for good.
	newQueueRest = 2 * time.Second

	leaderAdvice = `if the broker's log says "name_not_registered" of a queue, a crash has left it without a leader: ` +
		"delete it, and its consumer will declare it again"
)

// declare makes the consumer's three queues.
func (c *Consumer) declare(ctx context.Context, l *link) error {
	queue, dead := c.config.Queue, c.config.Queue+deadSuffix
	consumed := func(arguments amqp.Table) amqp.Table {
		maps.Copy(arguments, amqp.Table{
			"x-delivery-limit":          int32(maxRedeliveries),
			"x-dead-letter-exchange":    "",
			"x-dead-letter-routing-key": dead,
			"x-dead-letter-strategy":    "at-least-once",
			"x-overflow":                "reject-publish", // which that strategy needs
		})
		return arguments
	}
	var made bool
	// Making a queue writes out the registration of the one before, so the one that matters most goes first.
	for _, declaration := range []struct {
		name      string
		arguments amqp.Table
	}{
		{queue, consumed(amqp.Table{"x-single-active-consumer": true})}, // two would not keep an entry's order
		{queue + heldSuffix, consumed(amqp.Table{})},
		// By default, looking at a dead letter twenty times would drop it.
		{dead, amqp.Table{"x-delivery-limit": int32(math.MaxInt32)}},
	} {
		made = made || !l.hasQueue(declaration.name)
		declaration.arguments[amqp.QueueTypeArg] = amqp.QueueTypeQuorum
		if _, err := l.channel.QueueDeclare(declaration.name, true, false, false, false, declaration.arguments); err != nil {
			return fmt.Errorf("declare the quorum queue %q: %w", declaration.name, err)
		}
	}
	if made && !background.Sleep(ctx, newQueueRest) {
		return errors.New("wait for the broker to save the new queues")
	}
	return nil
}

// hasQueue asks on a channel of its own, since the broker says no by closing it.
func (l *link) hasQueue(name string) bool {
	channel, err := l.connection.Channel()
	if err != nil {
		return false
	}
	defer channel.Close()
	_, err = channel.QueueDeclarePassive(name, true, false, false, false, nil)
	return err == nil
}

func (c *Consumer) bind(channel *amqp.Channel) error {
	for _, label := range c.set.Labels() {
		if err := channel.QueueBind(c.config.Queue, label, c.config.Exchange, false, nil); err != nil {
			return fmt.Errorf("bind %s to the queue %q: %w", label, c.config.Queue, err)
		}
	}
	return nil
}

// ask runs a command that a queue's leader must answer. The broker lets it wait while there is none.
func (l *link) ask(ctx context.Context, queue string, command func() error) error {
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	defer context.AfterFunc(ctx, l.sever)()
	switch err := command(); {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("the queue %q does not answer (%s): %w", queue, leaderAdvice, err)
	default:
		return fmt.Errorf("read the queue %q: %w", queue, err)
	}
}

// subscribe tags each delivery with the name of its queue.
func (l *link) subscribe(ctx context.Context, queue string, prefetch int) (messages <-chan amqp.Delivery, err error) {
	err = l.ask(ctx, queue, func() (err error) {
		if err = l.channel.Qos(prefetch, 0, false); err == nil {
			messages, err = l.channel.Consume(queue, queue, false, false, false, false, nil)
		}
		return err
	})
	return messages, err
}

// deadLetter moves a message to the dead-letter queue, with the cause in a header.
func (s *session) deadLetter(ctx context.Context, message *amqp.Delivery, cause error) error {
	text := cause.Error()
	letter := copyOf(message, headerError, strings.ToValidUTF8(text[:min(len(text), event.MaxError)], ""))
	// One at a time, since a return is told by an id that these may lack.
	s.burying.Lock()
	defer s.burying.Unlock()
	if err := s.forward(ctx, s.config.Queue+deadSuffix, letter); err != nil {
		return message.Reject(false) // the broker moves it then, without the cause
	}
	return message.Ack(false)
}

// forward puts a message in one of the consumer's queues. It has a connection of its
// own, since during an alarm the broker reads no acknowledgement from one that publishes.
func (s *session) forward(ctx context.Context, queue string, message amqp.Publishing) error {
	bounded, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	err := s.forwarder.send(bounded, "", queue, message)
	if err != nil && ctx.Err() == nil {
		s.log.Warn().Err(err).Str("to", queue).Msg("a queue did not take a message from the consumer")
	}
	return err
}
