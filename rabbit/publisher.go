// Package rabbit carries events between services over RabbitMQ. A [Publisher]
// takes them from an outbox.Relay, and a [Consumer] feeds them to a component's
// `receivers`. Both reconnect by themselves.
package rabbit

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/oncebox/oncebox/outbox"
)

// PublisherConfig configures a [Publisher]. The zero value works.
type PublisherConfig struct {
	// Exchange is a durable topic exchange, declared if need be. Empty means "oncebox.events".
	Exchange string
	// TLS replaces the system's defaults for an amqps:// URL.
	TLS *tls.Config
}

// Publisher is an outbox.Publisher. Several relays may share one.
type Publisher struct {
	broker broker
	life   context.Context
	end    context.CancelFunc

	mu     sync.Mutex
	latest *dialing
}

// dialing is an attempt to connect, shared by all who wait for it.
type dialing struct {
	done  chan struct{}
	ended time.Time
	link  *link
	err   error
}

// NewPublisher connects only when there is an event, so a service can start while the broker is down.
func NewPublisher(url string, config PublisherConfig) (*Publisher, error) {
	b, err := newBroker(url, config.TLS, cmp.Or(config.Exchange, defaultExchange))
	if err != nil {
		return nil, fmt.Errorf("rabbit: %w", err)
	}
	return newPublisher(b), nil
}

func newPublisher(b broker) *Publisher {
	p := &Publisher{broker: b}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Publish sends a persistent message with the event's label as its routing key,
// and waits for the broker to confirm it. If no queue took it, the error is
// outbox.ErrUnroutable; for any trouble of the broker's, outbox.ErrUnavailable.
func (p *Publisher) Publish(ctx context.Context, event outbox.Event) error {
	if max(len(event.ID), len(event.Label), len(event.Source)) > maxName {
		return fmt.Errorf("%w: its id, label and source may each take %d bytes", outbox.ErrRejected, maxName)
	}
	return p.send(ctx, p.broker.exchange, event.Label, messageOf(event))
}

func (p *Publisher) send(ctx context.Context, exchange, key string, message amqp.Publishing) error {
	attempt := p.connection()
	if attempt == nil {
		return unavailable(errors.New("the publisher is closed"))
	}
	select {
	case <-attempt.done:
	case <-ctx.Done():
		return unavailable(ctx.Err())
	}
	if attempt.err != nil {
		return unavailable(attempt.err)
	}
	return attempt.link.publish(ctx, exchange, key, message)
}

// connection returns the latest attempt to connect, after starting one if that is spent. After Close there is none.
func (p *Publisher) connection() *dialing {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return nil
	}
	if previous := p.latest; previous == nil || previous.spent() {
		attempt := &dialing{done: make(chan struct{})}
		p.latest = attempt
		go func() {
			defer close(attempt.done)
			previous.close()
			attempt.link, attempt.err = p.broker.connect(p.life, nil)
			attempt.ended = time.Now()
		}()
	}
	return p.latest
}

func (d *dialing) spent() bool {
	select {
	case <-d.done:
		if d.err != nil {
			return time.Since(d.ended) > redialPause
		}
		return d.link.channel.IsClosed()
	default:
		return false
	}
}

func (d *dialing) close() {
	if d == nil {
		return
	}
	if <-d.done; d.link != nil {
		d.link.close()
	}
}

// Close ends the connection. Stop the relays first, or what they have under way will be sent again.
func (p *Publisher) Close() {
	p.mu.Lock()
	p.end()
	last := p.latest
	p.mu.Unlock()
	last.close()
}
