// Package inbox makes a call that arrives twice change MongoDB once, over the
// collections that a service already has. The reply commits into
// <collection>_inbox in the same transaction as the callback's changes, and a
// duplicate is answered from there.
//
// [Open] a box, [Track] the collections that calls change, and wrap each call in [Once].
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

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/outbox"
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
	service   *call.Service
	retention time.Duration
	plans     codec.Plans
}

// Open creates the collection and its inbox if need be, and refuses storage
// that cannot keep the guarantee. The collection's client is borrowed, never closed.
func Open(ctx context.Context, collection *mongo.Collection, config Config) (*Box, error) {
	if collection == nil {
		return nil, errors.New("inbox: the collection is nil")
	}
	name := collection.Name()
	box := &Box{service: call.NewService(collection.Database(), name, name, config.Logger, config.Traces, config.Metrics)}
	if err := box.prepare(ctx, config); err != nil {
		_ = box.Close(ctx) // the first error is the one that matters
		return nil, fmt.Errorf("the inbox of %s, on storage mongodb, cannot open: %w", name, err)
	}
	return box, nil
}

func (b *Box) prepare(ctx context.Context, config Config) error {
	deployment, err := record.WindowOfDeployment(config.Retention, config.Context)
	if err != nil {
		return err
	}
	b.retention = deployment.Duration
	storage := b.service.Store
	if err := storage.Start(ctx); err != nil {
		return err
	}
	if _, err := storage.Create(ctx, b.service.Namespace("")); err != nil {
		return err
	}
	return record.Prepare(ctx, storage, b.service.Namespace(record.Suffix), b.retention, &b.service.Log)
}

// Outbox returns the events that the box's calls emit. It makes the box an [outbox.Source].
func (b *Box) Outbox() *outbox.Outbox { return (*outbox.Outbox)(b.service.Outbox) }

// Close refuses new calls and waits for those that are running. It is optional:
// an idle box has no goroutine, and what it leaves in MongoDB expires.
func (b *Box) Close(ctx context.Context) error {
	return b.service.Close(ctx, b.service.Gate.Close(ctx))
}
