// Package telemetry reports calls and commits through the OpenTelemetry API.
// Identities and entry ids go on spans, never into metric labels.
package telemetry

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const scope = "github.com/oncebox/oncebox"

// Outcome is how a call ended.
type Outcome string

// The outcomes of a call. Answered is a success that had nothing to commit.
const (
	Committed Outcome = "committed"
	Replayed  Outcome = "replayed"
	Answered  Outcome = "answered"
	Refused   Outcome = "refused"
	Unstamped Outcome = "unstamped"
	Conflict  Outcome = "conflict"
	Unknown   Outcome = "unknown"
	Failed    Outcome = "failed"
)

// Instruments belong to one component or box.
type Instruments struct {
	Tracer trace.Tracer
	Meter  metric.Meter
	// Component labels every measurement.
	Component attribute.KeyValue

	calls, retries      metric.Int64Counter
	duration, queueWait metric.Float64Histogram
	groupSize           metric.Int64Histogram
	labels              sync.Map // callLabels to metric.MeasurementOption
}

type callLabels struct {
	operation string
	outcome   Outcome
}

// New makes the instruments. A nil provider stands for OpenTelemetry's global one.
func New(component string, traces trace.TracerProvider, metrics metric.MeterProvider) *Instruments {
	if traces == nil {
		traces = otel.GetTracerProvider()
	}
	if metrics == nil {
		metrics = otel.GetMeterProvider()
	}
	i := &Instruments{Tracer: traces.Tracer(scope), Meter: metrics.Meter(scope), Component: attribute.String("component", component)}
	seconds := metric.WithExplicitBucketBoundaries(.0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 90)
	var errs [5]error
	i.calls, errs[0] = i.Meter.Int64Counter("oncebox.calls", metric.WithDescription("Calls, by operation and outcome"))
	i.retries, errs[1] = i.Meter.Int64Counter("oncebox.retries", metric.WithDescription("Repeated handlers, groups, transactions and commits"))
	i.duration, errs[2] = i.Meter.Float64Histogram("oncebox.call.duration", metric.WithUnit("s"), seconds,
		metric.WithDescription("Time from a call to its reply"))
	i.queueWait, errs[3] = i.Meter.Float64Histogram("oncebox.queue.wait", metric.WithUnit("s"), seconds,
		metric.WithDescription("How long the oldest call of a group had been queued"))
	i.groupSize, errs[4] = i.Meter.Int64Histogram("oncebox.group.size", metric.WithDescription("Calls that share a transaction"),
		metric.WithExplicitBucketBoundaries(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1000))
	if err := errors.Join(errs[:]...); err != nil {
		otel.Handle(err)
	}
	return i
}

// Measurement times a call that is under way.
type Measurement struct {
	instruments *Instruments
	operation   string
	span        trace.Span
	began       time.Time
}

// Begin opens the span of a call to the operation with this full name.
func (i *Instruments) Begin(ctx context.Context, operation string) (context.Context, Measurement) {
	ctx, span := i.Tracer.Start(ctx, operation)
	return ctx, Measurement{i, operation, span, time.Now()}
}

// End reports the call. Errors are left out: a handler's may quote its input.
func (c Measurement) End(ctx context.Context, id, entry string, outcome Outcome) {
	i := c.instruments
	if c.span.IsRecording() {
		c.span.SetAttributes(attribute.String("oncebox.id", id), attribute.String("oncebox.entry", entry), attribute.String("oncebox.outcome", string(outcome)))
		if outcome == Failed || outcome == Unknown {
			c.span.SetStatus(codes.Error, string(outcome))
		}
	}
	c.span.End()
	if !i.calls.Enabled(ctx) && !i.duration.Enabled(ctx) {
		return
	}
	key := callLabels{c.operation, outcome}
	labels, known := i.labels.Load(key)
	if !known {
		labels = metric.WithAttributes(i.Component, attribute.String("operation", c.operation), attribute.String("outcome", string(outcome)))
		i.labels.Store(key, labels)
	}
	option := labels.(metric.MeasurementOption)
	i.calls.Add(ctx, 1, option)
	i.duration.Record(ctx, time.Since(c.began).Seconds(), option)
}

// Group reports a transaction about to be sent.
func (i *Instruments) Group(calls int, waited time.Duration) {
	ctx, labels := context.Background(), metric.WithAttributes(i.Component)
	i.groupSize.Record(ctx, int64(calls), labels)
	i.queueWait.Record(ctx, waited.Seconds(), labels)
}

// Retry reports that a handler, a group, a transaction or a commit is tried again.
func (i *Instruments) Retry(what string) {
	i.retries.Add(context.Background(), 1, metric.WithAttributes(i.Component, attribute.String("of", what)))
}

// TraceOf returns the W3C trace context of the span in ctx.
func TraceOf(ctx context.Context) (parent, state string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier["traceparent"], carrier["tracestate"]
}
