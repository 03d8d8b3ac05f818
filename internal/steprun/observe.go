package steprun

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
)

// A step that ends any other way is reported by the state that it leaves its run in.
const (
	answered = "answered"
	replayed = "replayed"
)

// observe opens a step's span. seen ends it and logs the step; the place of an unrecorded read is 0.
func (r *Run) observe(ctx context.Context, name string) (_ context.Context, seen func(place int, outcome string)) {
	service := r.store.service
	ctx, span := service.Telemetry.Tracer.Start(ctx, "step "+name)
	return ctx, func(place int, outcome string) {
		event := service.Log.Info
		if outcome != answered && outcome != replayed {
			event = service.Log.Warn
			span.SetStatus(codes.Error, outcome)
		}
		if span.IsRecording() {
			span.SetAttributes(attribute.Int("oncebox.step.place", place), attribute.String("oncebox.step.name", name),
				attribute.String("oncebox.outcome", outcome))
		}
		span.End()
		event().Str("operation", r.call.FullName).Str("id", r.call.ID).Int("place", place).Str("step", name).Str("outcome", outcome).Msg("step")
	}
}
