package rabbit

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/outbox/receiver"
)

// MaxPrefetch bounds [ConsumerConfig.Prefetch].
const MaxPrefetch = 2000

// ConsumerConfig configures a [Consumer]. The zero value works.
type ConsumerConfig struct {
	// Exchange is a durable topic exchange, declared if need be. Empty means "oncebox.events".
	Exchange string
	// Queue is shared by the component's instances. Empty means the component's id.
	// Dead letters go to the queue of that name with ".dead" added, and the
	// backlog behind a stuck message to that with ".held".
	Queue string
	// TLS replaces the system's defaults for an amqps:// URL.
	TLS *tls.Config

	// Backoff holds the pause before each retry of a message that fails. When they
	// are used up, it is dead-lettered. Nil means six retries in a minute.
	Backoff []time.Duration
	// Timeout bounds one call of a receiver. Zero means 30 seconds.
	Timeout time.Duration
	// Prefetch bounds the messages in hand, those that wait for a retry included,
	// of the queue and again of the held queue. Zero means 512.
	Prefetch int

	// Logger never gets a message's body. The zero value logs nothing.
	Logger zerolog.Logger
	// Traces and Metrics default to OpenTelemetry's global providers.
	Traces  trace.TracerProvider
	Metrics metric.MeterProvider
}

func (c ConsumerConfig) withDefaults(set *receiver.Set) (ConsumerConfig, error) {
	c.Exchange, c.Queue = cmp.Or(c.Exchange, defaultExchange), cmp.Or(c.Queue, set.Name())
	c.Timeout, c.Prefetch = cmp.Or(c.Timeout, 30*time.Second), cmp.Or(c.Prefetch, 512)
	if c.Backoff = slices.Clone(c.Backoff); c.Backoff == nil {
		const s = time.Second
		c.Backoff = []time.Duration{s, 2 * s, 4 * s, 8 * s, 15 * s, 30 * s}
	}
	schedule := c.Timeout.Seconds()
	for _, pause := range c.Backoff {
		schedule += pause.Seconds() + c.Timeout.Seconds()
	}
	switch window := set.Window().Seconds(); {
	case slices.Min(append([]time.Duration{c.Timeout}, c.Backoff...)) < 0:
		return c, errors.New("neither Backoff nor Timeout can be negative")
	case c.Prefetch < 0 || c.Prefetch > MaxPrefetch:
		return c, fmt.Errorf("the Prefetch must be from 1 to %d", MaxPrefetch)
	case len(c.Queue+deadSuffix) > maxName:
		return c, fmt.Errorf("the queue's name is over %d bytes", maxName-len(deadSuffix))
	case slices.ContainsFunc(set.Labels(), func(label string) bool { return len(label) > maxName }):
		return c, fmt.Errorf("a receiver's label is over %d bytes", maxName)
	case window > 0 && schedule >= window:
		return c, fmt.Errorf("a message could be retried for %.0f seconds, and a receiver of %s remembers a call for only %.0f; "+
			"shorten Backoff or Timeout, or lengthen its `once`", schedule, set.Name(), window)
	}
	return c, nil
}
