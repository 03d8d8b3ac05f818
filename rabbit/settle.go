package rabbit

import (
	"context"
	"errors"
	"fmt"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/internal/background"
	"github.com/oncebox/oncebox/outbox"
)

// outcome is how one attempt at a message ended.
type outcome string

const (
	delivered outcome = "delivered"
	failed    outcome = "failed"
	outage    outcome = "unavailable"
	dead      outcome = "dead"
)

// settle delivers a message, retrying in place so that its lane keeps its order,
// and reports whether it was acknowledged or dead-lettered. failing says that a
// message of the lane has used up its retries, and that none has succeeded since.
func (s *session) settle(life, wanted context.Context, message *amqp.Delivery, failing *bool) bool {
	event := eventOf(message)
	var retries retries
	for wanted.Err() == nil && !s.link.channel.IsClosed() {
		ctx, span := s.telemetry.Tracer.Start(event.Trace(life), "consume "+s.config.Queue, trace.WithSpanKind(trace.SpanKindConsumer))
		began := time.Now()
		err := s.deliver(ctx, event, &retries)
		result, pause := retries.judge(err, began, s.config.Backoff)
		if result == failed && *failing && s.crowds(laneOf(message)) {
			// A whole schedule for each message of this backlog would keep every other stream waiting.
			result = dead
		}
		s.report(ctx, span, event, result)
		switch {
		case result == delivered:
			*failing = false
			return message.Ack(false) == nil
		case life.Err() != nil:
			return false
		case result == dead:
			*failing = *failing || retries.failures == len(s.config.Backoff)
			return s.deadLetter(life, message, err) == nil
		}
		background.Sleep(wanted, pause)
	}
	return false
}

func (s *session) deliver(ctx context.Context, event outbox.Event, r *retries) error {
	// The schedule fits in the window, but an outage in the middle of it may not.
	if window := s.set.Window(); window > 0 && r.failures > 0 && time.Since(r.first)+s.config.Timeout >= window {
		return fmt.Errorf("%w: an attempt may have committed, and the receiver would no longer remember it", outbox.ErrRejected)
	}
	ctx, cancel := context.WithTimeout(ctx, s.config.Timeout)
	defer cancel()
	return s.set.Deliver(ctx, event)
}

// retries is the history of one message.
type retries struct {
	failures int
	// first is when the first failed attempt began.
	first time.Time
}

func (r *retries) judge(err error, began time.Time, backoff []time.Duration) (_ outcome, pause time.Duration) {
	switch {
	case err == nil:
		return delivered, 0
	case errors.Is(err, outbox.ErrUnavailable):
		return outage, redialPause
	case errors.Is(err, outbox.ErrRejected), errors.Is(err, outbox.ErrUnroutable), r.failures == len(backoff):
		return dead, 0
	}
	if r.failures++; r.failures == 1 {
		r.first = began
	}
	return failed, backoff[r.failures-1]
}

// report leaves the error out, since a handler's may quote its input.
func (s *session) report(ctx context.Context, span trace.Span, event outbox.Event, result outcome) {
	if span.IsRecording() {
		span.SetAttributes(attribute.String("messaging.message.id", event.ID), attribute.String("oncebox.label", event.Label), attribute.Int("oncebox.hops", event.Hops))
	}
	if result != delivered {
		span.SetStatus(codes.Error, string(result))
	}
	span.End()
	if s.attempts.Enabled(ctx) {
		s.attempts.Add(ctx, 1, metric.WithAttributes(s.telemetry.Component, attribute.String("outcome", string(result))))
	}
	switch result {
	case failed:
		s.log.Warn().Str("event", event.ID).Str("label", event.Label).Msg("a message failed, and will be tried again")
	case dead:
		s.log.Error().Str("event", event.ID).Str("label", event.Label).Msg("a message is dead-lettered")
	}
}
