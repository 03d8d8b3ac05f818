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

// history is what a lane's worker knows. It outlasts the head's move to the held queue.
type history struct {
	// id names the head, and retries and verdict are about it.
	id      string
	retries retries
	// verdict is delivered or dead once there is one, and cause is the reason for dead.
	verdict outcome
	cause   error
	// failing says that a message has used up its retries, and that none has succeeded since.
	failing bool
}

// work delivers a lane's messages, retrying each in place so that they keep their order.
// If it gives up, the lane stays at work, so the rest go back to the queue behind the head.
func (s *session) work(life, wanted context.Context, l *lane) {
	h := &l.history
	for wanted.Err() == nil && !s.link.channel.IsClosed() {
		message := s.head(l)
		if message == nil {
			return
		}
		if h.id != message.MessageId {
			*h = history{id: message.MessageId, failing: h.failing}
		}
		if h.verdict == "" {
			if pause := s.attempt(life, l, eventOf(message)); pause > 0 {
				background.Sleep(wanted, pause)
			}
		}
		if h.verdict != "" && s.pop(l, message) && s.settle(life, message, h) != nil {
			return
		}
	}
}

// attempt calls the receiver once. It reaches a verdict, or returns the pause before the next try.
func (s *session) attempt(life context.Context, l *lane, event outbox.Event) time.Duration {
	h := &l.history
	ctx, span := s.telemetry.Tracer.Start(event.Trace(life), "consume "+s.config.Queue, trace.WithSpanKind(trace.SpanKindConsumer))
	began := time.Now()
	err := s.deliver(ctx, event, &h.retries)
	result, pause := h.retries.judge(err, began, s.config.Backoff)
	if result == failed && h.failing && s.isCrowded(l) {
		// A whole schedule for each message of this backlog would block the held queue for days.
		result, pause = dead, 0
	}
	s.report(ctx, span, event, result)
	switch {
	case result == delivered:
		h.verdict, h.failing = delivered, false
	case result == dead && life.Err() == nil:
		h.verdict, h.cause, h.failing = dead, err, h.failing || h.retries.failures == len(s.config.Backoff)
	case result == outage:
		s.excuse(l)
	}
	return pause
}

// settle tells the broker the verdict.
func (s *session) settle(life context.Context, message *amqp.Delivery, h *history) error {
	defer s.release(message)
	defer func() { *h = history{failing: h.failing} }()
	if h.verdict == dead {
		return s.deadLetter(life, message, h.cause)
	}
	return message.Ack(false)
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

// retries counts the failures of one message.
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
