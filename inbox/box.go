// Package inbox makes a call that arrives twice change MongoDB once, for
// services that keep their own MongoDB code. The reply commits into
// <collection>_inbox in the same transaction as the callback's writes, and a
// duplicate is answered from there.
package inbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/guard"
	"github.com/oncebox/oncebox/internal/lookup"
	"github.com/oncebox/oncebox/internal/private"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/telemetry"
	"github.com/oncebox/oncebox/internal/window"
	"github.com/oncebox/oncebox/manifest"
)

// Config configures a [Box]. The zero value works.
type Config struct {
	// Retention is how long a call is remembered: ten minutes or more. Zero
	// leaves it to Context, then to TOA_INBOX_RETENTION, and then it is an hour.
	Retention time.Duration
	Context   *manifest.Context
	// Logger never gets an input or a reply. The zero value logs nothing.
	Logger zerolog.Logger
	// Traces and Metrics default to OpenTelemetry's global providers.
	Traces  trace.TracerProvider
	Metrics metric.MeterProvider
}

// Box is the inbox of one collection. Open one and share it: it is safe for concurrent use.
type Box struct {
	engineRef
	engine    *commit.Engine
	reader    *lookup.Reader
	retention time.Duration
	plans     codec.Plans
	gate      guard.Gate
	twins     guard.Twins
}

// engineRef is how a relay or the middleware reaches the box's commits.
type engineRef = private.Ref[commit.Engine]

// Open creates the collection and its inbox if need be, and refuses storage
// that cannot keep the guarantee. The collection's client is borrowed, never closed.
func Open(ctx context.Context, collection *mongo.Collection, config Config) (*Box, error) {
	if collection == nil {
		return nil, errors.New("inbox: the collection is nil")
	}
	name := collection.Name()
	engine := commit.New(collection.Database(), name, config.Logger.With().Str("component", name).Logger(),
		telemetry.New(name, config.Traces, config.Metrics))
	box := &Box{engineRef: private.To(engine), engine: engine, reader: lookup.New(engine, name)}
	if err := box.prepare(ctx, config); err != nil {
		_ = engine.Close(ctx) // the first error is the one that matters
		return nil, fmt.Errorf("the inbox of %s, on storage mongodb, cannot open: %w", name, err)
	}
	return box, nil
}

func (b *Box) prepare(ctx context.Context, config Config) error {
	deployment, err := window.OfDeployment(config.Retention, config.Context)
	if err != nil {
		return err
	}
	b.retention = deployment.Duration
	if err := b.engine.Start(ctx); err != nil {
		return err
	}
	if _, err := b.engine.Create(ctx, b.engine.Name); err != nil {
		return err
	}
	return record.Prepare(ctx, b.engine, b.retention)
}

// Close refuses new calls and waits for those that are running. It is optional:
// an idle box has no goroutine, and what it leaves in MongoDB expires.
func (b *Box) Close(ctx context.Context) error {
	return errors.Join(b.gate.Close(ctx), b.engine.Close(ctx))
}
