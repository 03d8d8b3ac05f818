package main

import (
	"context"

	nometrics "go.opentelemetry.io/otel/metric/noop"
	notraces "go.opentelemetry.io/otel/trace/noop"

	"github.com/oncebox/oncebox/internal/telemetry"
	"github.com/oncebox/oncebox/operation"
)

// telemetryRow shows what telemetry costs with no SDK installed. The difference
// between the two rates is mostly noise, so a call's share is also timed alone.
func telemetryRow() row {
	with := func(name string, config operation.Config) side {
		return side{name: name, open: product{config: config}.open, measure: func(ctx context.Context, s *stage) (figures, error) {
			f, err := s.round(ctx)
			if err != nil {
				return nil, err
			}
			cost := timeTelemetry(ctx, config)
			f["Begin and End ns"] = cost
			if f[cpuTime] > 0 {
				f["Begin and End % of a call's CPU"] = 100 * cost / (1000 * f[cpuTime])
			}
			return f, nil
		}}
	}
	return row{
		name: "extra/telemetry", title: "64 callers, global against no-op telemetry",
		sides: []side{
			with(oncebox.name, operation.Config{}),
			with("oncebox-no-op", operation.Config{Traces: notraces.NewTracerProvider(), Metrics: nometrics.NewMeterProvider()}),
		},
	}
}

// timeTelemetry returns the nanoseconds of CPU that reporting one call takes.
func timeTelemetry(ctx context.Context, config operation.Config) float64 {
	const calls = 1_000_000
	instruments := telemetry.New("bench.pots", config.Traces, config.Metrics)
	id, entry := string(seededID(0)), entryID(0)
	before := processCPU()
	for range calls {
		ctx, measured := instruments.Begin(ctx, "bench.pots.deposit")
		measured.End(ctx, id, entry, telemetry.Committed)
	}
	return float64((processCPU() - before).Nanoseconds()) / calls
}
