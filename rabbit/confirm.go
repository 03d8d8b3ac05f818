package rabbit

import (
	"context"
	"errors"
	"fmt"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/oncebox/oncebox/outbox"
)

// maxUnconfirmed bounds the messages under way on a link. Its buffer of returns is as large, so none is dropped.
const maxUnconfirmed = 4096

func unavailable(cause error) error { return fmt.Errorf("%w: %w", outbox.ErrUnavailable, cause) }

// publish returns nil once the broker has routed the message to a queue and confirmed it.
func (l *link) publish(ctx context.Context, exchange, key string, message amqp.Publishing) error {
	result := make(chan error, 1)
	select {
	case l.unconfirmed <- struct{}{}:
		// A write blocks for as long as the broker has an alarm on, whatever the context says.
		go func() {
			defer func() { <-l.unconfirmed }()
			result <- l.confirmed(exchange, key, message)
		}()
	case <-ctx.Done():
	}
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			l.sever()
			return unavailable(fmt.Errorf("RabbitMQ did not confirm a message for %s: it has an alarm on, or a queue is down (%s): %w", key, leaderAdvice, ctx.Err()))
		}
		return unavailable(fmt.Errorf("RabbitMQ did not confirm the message: %w", ctx.Err()))
	}
}

func (l *link) confirmed(exchange, key string, message amqp.Publishing) error {
	confirmation, err := l.channel.PublishWithDeferredConfirm(exchange, key, true, false, message)
	if err != nil {
		l.sever()
		return l.blame(key, message)
	}
	acked := confirmation.Wait()
	switch returned := l.wasReturned(message.MessageId); {
	case !acked && l.channel.IsClosed():
		return l.blame(key, message)
	case !acked:
		return unavailable(errors.New("RabbitMQ refused the message: a queue is full or down"))
	case returned:
		return fmt.Errorf("%w: no queue is bound to %s on the exchange %q", outbox.ErrUnroutable, key, exchange)
	}
	return nil
}

// wasReturned runs after a message's confirmation, which the broker sends after its return.
func (l *link) wasReturned(id string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.returns) > 0 {
		l.returned[(<-l.returns).MessageId]++
	}
	count := l.returned[id]
	if l.returned[id] = count - 1; count <= 1 {
		delete(l.returned, id)
	}
	return count > 0
}

// blame tells the message that made the broker close the channel from those
// that only shared it. Taken for an outage, it would close every later one too.
func (l *link) blame(key string, message amqp.Publishing) error {
	cause := l.closure()
	switch {
	case cause == nil:
		return unavailable(amqp.ErrClosed)
	case cause.Code == amqp.PreconditionFailed && strings.Contains(cause.Reason, fmt.Sprintf("message size %d is larger", len(message.Body))),
		cause.Code == amqp.AccessRefused && strings.Contains(cause.Reason, "topic '"+key+"'"):
		return fmt.Errorf("%w: %w", outbox.ErrRejected, cause)
	}
	return unavailable(cause)
}
