package outbox

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/telemetry"
)

// measureLimit keeps an unreachable MongoDB from holding up a collection of metrics.
const measureLimit = 5 * time.Second

// Trace returns ctx with the span that sent the event as its parent, if the event names one.
func (e Event) Trace(ctx context.Context) context.Context {
	if e.Traceparent == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{"traceparent": e.Traceparent, "tracestate": e.Tracestate})
}

func attemptCounter(service *call.Service) metric.Int64Counter {
	counter, err := service.Telemetry.Meter.Int64Counter("oncebox.outbox.attempts", metric.WithDescription("Attempts to publish an event, by outcome"))
	handle(err)
	return counter
}

// beginPublish opens a span under the call that emitted the event, and makes the event carry it on.
func (r *Relay) beginPublish(ctx context.Context, e *Event) (_ context.Context, end func(error)) {
	ctx, span := r.service.Telemetry.Tracer.Start(e.Trace(ctx), "publish "+e.Label, trace.WithSpanKind(trace.SpanKindProducer))
	if span.IsRecording() {
		span.SetAttributes(attribute.String("messaging.message.id", e.ID), attribute.String("oncebox.entry", e.Entry), attribute.Int("oncebox.hops", e.Hops))
		e.Traceparent, e.Tracestate = telemetry.TraceOf(ctx)
	}
	return ctx, func(err error) {
		outcome := "published"
		if err != nil {
			if outcome = "failed"; errors.Is(err, ErrUnavailable) {
				outcome = "unavailable"
			}
			span.SetStatus(codes.Error, outcome)
		}
		span.End()
		if r.attempts.Enabled(ctx) {
			r.attempts.Add(ctx, 1, metric.WithAttributes(r.service.Telemetry.Component, attribute.String("outcome", outcome)))
		}
	}
}

// observeBacklog measures the outbox whenever metrics are collected. A relay
// that stands by does so too: the figures matter most when none is at work.
func (r *Relay) observeBacklog() (stop func()) {
	meter, labels := r.service.Telemetry.Meter, metric.WithAttributes(r.service.Telemetry.Component)
	pending, pendingErr := meter.Int64ObservableGauge("oncebox.outbox.backlog", metric.WithDescription("Events that are not published yet"))
	parked, parkedErr := meter.Int64ObservableGauge("oncebox.outbox.parked", metric.WithDescription("Events that wait for an operator"))
	age, ageErr := meter.Float64ObservableGauge("oncebox.outbox.age", metric.WithUnit("s"), metric.WithDescription("Age of the oldest unpublished event"))
	registration, err := meter.RegisterCallback(func(ctx context.Context, observer metric.Observer) error {
		ctx, cancel := context.WithTimeout(ctx, measureLimit)
		defer cancel()
		backlog, err := r.store.Backlog(ctx)
		if err != nil {
			// An error here would cost the collection every other metric too.
			r.service.Log.Warn().Err(err).Msg("could not measure the outbox")
			return nil
		}
		var seconds float64
		if !backlog.Oldest.IsZero() {
			seconds = r.service.Now().Sub(backlog.Oldest).Seconds()
		}
		observer.ObserveInt64(pending, backlog.Pending, labels)
		observer.ObserveInt64(parked, backlog.Parked, labels)
		observer.ObserveFloat64(age, max(seconds, 0), labels)
		return nil
	}, pending, parked, age)
	handle(errors.Join(pendingErr, parkedErr, ageErr, err))
	return func() {
		if registration != nil {
			handle(registration.Unregister())
		}
	}
}

func handle(err error) {
	if err != nil {
		otel.Handle(err)
	}
}
