package rabbit

import (
	"context"
	"fmt"
	"maps"
	"math"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/oncebox/oncebox/internal/event"
)

const (
	deadSuffix = ".dead"
	// maxRedeliveries is how often a message may come back unanswered, as one that crashes its consumer does.
	maxRedeliveries = 20
)

// declare makes the consumer's queue, its bindings and its dead-letter queue.
func (c *Consumer) declare(channel *amqp.Channel) error {
	queue, dead := c.config.Queue, c.config.Queue+deadSuffix
	for _, declaration := range []struct {
		name      string
		arguments amqp.Table
	}{
		// By default, looking at a dead letter twenty times would drop it.
		{dead, amqp.Table{"x-delivery-limit": int32(math.MaxInt32)}},
		{queue, amqp.Table{
			"x-single-active-consumer":  true, // two would not keep an entry's order
			"x-delivery-limit":          int32(maxRedeliveries),
			"x-dead-letter-exchange":    "",
			"x-dead-letter-routing-key": dead,
			"x-dead-letter-strategy":    "at-least-once",
			"x-overflow":                "reject-publish", // which that strategy needs
		}},
	} {
		declaration.arguments[amqp.QueueTypeArg] = amqp.QueueTypeQuorum
		if _, err := channel.QueueDeclare(declaration.name, true, false, false, false, declaration.arguments); err != nil {
			return fmt.Errorf("declare the quorum queue %q: %w", declaration.name, err)
		}
	}
	for _, label := range c.set.Labels() {
		if err := channel.QueueBind(queue, label, c.config.Exchange, false, nil); err != nil {
			return fmt.Errorf("bind %s to the queue %q: %w", label, queue, err)
		}
	}
	return channel.Qos(c.config.Prefetch, 0, false)
}

// deadLetter moves a message to the dead-letter queue, with the cause in a header.
func (s *session) deadLetter(ctx context.Context, message *amqp.Delivery, cause error) error {
	text := cause.Error()
	headers := amqp.Table{}
	maps.Copy(headers, message.Headers)
	headers[headerLabel] = eventOf(message).Label
	headers[headerError] = strings.ToValidUTF8(text[:min(len(text), event.MaxError)], "")
	// One at a time, since a return is told by an id that these may lack.
	s.burying.Lock()
	defer s.burying.Unlock()
	ctx, cancel := context.WithTimeout(ctx, connectLimit)
	defer cancel()
	err := s.link.publish(ctx, "", s.config.Queue+deadSuffix, amqp.Publishing{
		MessageId: message.MessageId, Type: message.Type, AppId: message.AppId, Timestamp: message.Timestamp,
		CorrelationId: message.CorrelationId, ReplyTo: message.ReplyTo, ContentType: message.ContentType, ContentEncoding: message.ContentEncoding,
		DeliveryMode: amqp.Persistent, Headers: headers, Body: message.Body,
	})
	if err != nil {
		return message.Reject(false) // the broker moves it then, without the cause
	}
	return message.Ack(false)
}
