package rabbit

import (
	"context"
	"errors"
	"fmt"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/oncebox/oncebox/internal/background"
	"github.com/oncebox/oncebox/internal/telemetry"
	"github.com/oncebox/oncebox/outbox/receiver"
)

// Consumer feeds a component's receivers from a queue, and acknowledges each
// message after its call has committed. Run one in every instance: the broker
// gives the messages to one at a time, and the rest stand by.
type Consumer struct {
	broker    broker
	set       *receiver.Set
	config    ConsumerConfig
	log       zerolog.Logger
	telemetry *telemetry.Instruments
	attempts  metric.Int64Counter
	worker    background.Worker
}

// NewConsumer returns a consumer that has not connected yet. It refuses a retry
// schedule that could outlast the window of a receiver.
func NewConsumer(url string, set *receiver.Set, config ConsumerConfig) (*Consumer, error) {
	if set == nil {
		return nil, errors.New("rabbit: the set of receivers is nil")
	}
	config, configErr := config.withDefaults(set)
	b, err := newBroker(url, config.TLS, config.Exchange)
	if err := errors.Join(err, configErr); err != nil {
		return nil, fmt.Errorf("rabbit: %w", err)
	}
	c := &Consumer{
		broker: b, set: set, config: config, telemetry: telemetry.New(set.Name(), config.Traces, config.Metrics),
		log: config.Logger.With().Str("component", set.Name()).Str("queue", config.Queue).Logger(),
	}
	if c.attempts, err = c.telemetry.Meter.Int64Counter("oncebox.rabbit.attempts", metric.WithDescription("Attempts to deliver a message, by outcome")); err != nil {
		otel.Handle(err)
	}
	return c, nil
}

// Start connects, declares the queues, and consumes in the background until
// Stop, reconnecting as need be. ctx bounds only the start. After an error it may be called again.
// It takes two seconds if it has to create a queue.
func (c *Consumer) Start(ctx context.Context) error {
	return c.worker.Start(func() (background.Work, error) {
		first, err := c.subscribe(ctx)
		if err != nil {
			return nil, fmt.Errorf("the consumer of %s cannot start: %w", c.set.Name(), err)
		}
		return func(life, wanted context.Context) { c.serve(life, wanted, first) }, nil
	})
}

// Stop waits for the calls under way and acknowledges them. The other messages
// in hand go back to the queue. If ctx ends first, the calls are cut short.
func (c *Consumer) Stop(ctx context.Context) error {
	if err := c.worker.Stop(ctx); err != nil {
		return fmt.Errorf("the consumer of %s was cut short: %w", c.set.Name(), err)
	}
	return nil
}

func (c *Consumer) subscribe(ctx context.Context) (*session, error) {
	s := &session{Consumer: c, lanes: map[laneKey]*lane{}, inherited: make(chan struct{}, c.config.Prefetch)}
	var err error
	s.link, err = c.broker.connect(ctx, func(ctx context.Context, l *link) (err error) {
		if err = c.declare(ctx, l); err != nil {
			return err
		}
		// Bound to a queue that has no leader, a label's events would never be confirmed.
		if s.messages, err = l.subscribe(ctx, c.config.Queue, c.config.Prefetch); err != nil {
			return err
		}
		return c.bind(l.channel)
	})
	return s, err
}

func (c *Consumer) serve(life, wanted context.Context, s *session) {
	for {
		err := s.consume(life, wanted)
		for pause := redialPause; err != nil; pause = min(2*pause, longestPause) {
			if wanted.Err() == nil {
				c.log.Warn().Err(err).Msg("the consumer is not connected, and will try again")
			}
			if !background.Sleep(wanted, pause) {
				return
			}
			s, err = c.subscribe(wanted)
		}
	}
}
