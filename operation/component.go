// Package operation binds Go functions to the operations of a Toa manifest and
// runs them against MongoDB. An operation that declares `once` changes state
// once for each identity, and answers a duplicate with the first reply.
//
// Make a [Component], bind handlers with [Transition] and its siblings, and
// Start it. Handlers run on the caller's goroutine, outside any transaction;
// calls that are ready together then commit together.
package operation

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/step"
)

// Config configures a [Component]. The zero value works.
type Config struct {
	// Retention is how long `once: true` remembers a call: ten minutes or more. Zero
	// leaves it to Context, then to TOA_INBOX_RETENTION, and then it is an hour.
	Retention time.Duration
	Context   *manifest.Context
	// Logger never gets an input or a reply. The zero value logs nothing.
	Logger zerolog.Logger
	// Traces and Metrics default to OpenTelemetry's global providers.
	Traces  trace.TracerProvider
	Metrics metric.MeterProvider
	// Steps needs its Keys if an operation declares `steps`.
	Steps step.Config
}

// Component is one running instance of a manifest. Any number may share a database.
type Component struct {
	manifest *manifest.Manifest
	config   Config
	service  *call.Service
	// entities is empty without a database.
	entities store.Namespace
	// steps is nil unless a bound operation declares them.
	steps *steprun.Store

	stored, inspected codec.Plans
	started           atomic.Bool

	mu       sync.Mutex
	bindings []*binding
	// problems are kept for Start, so that binding needs no error handling.
	problems []error
	stopped  bool
}

// NewComponent returns a component that has not touched the database yet. The
// database's client is borrowed, never closed. A component with no entity may have a nil database.
func NewComponent(db *mongo.Database, m *manifest.Manifest, config Config) *Component {
	c := &Component{manifest: m, config: config}
	if m == nil {
		c.manifest = &manifest.Manifest{}
		c.problems = append(c.problems, errors.New("the manifest is nil"))
	}
	c.inspected.Purpose = codec.Inspection
	c.service = call.NewService(db, c.manifest.ID(), c.manifest.Collection(), config.Logger, config.Traces, config.Metrics)
	c.service.CheckAwaited = c.manifest.CheckAwaited
	if db != nil {
		c.entities = c.service.Namespace("")
	}
	return c
}

// Start reports every mismatch of manifest, bindings and storage together. With
// none, it creates collections and indexes, and the component takes calls.
// After an error it may be called again.
func (c *Component) Start(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return fmt.Errorf("component %s: %w: it has been stopped; make a new one", c.manifest.ID(), call.ErrStopped)
	}
	if c.started.Load() {
		return nil
	}
	longest, windowErr := c.settleWindows()
	err := errors.Join(errors.Join(c.problems...), c.checkUnbound(), windowErr, c.checkSteps(), c.prepareStorage(ctx, longest))
	if err == nil {
		err = c.startSteps(ctx)
	}
	if err != nil {
		return fmt.Errorf("component %s cannot start:\n%w", c.manifest.ID(), err)
	}
	c.started.Store(true)
	c.service.Log.Info().Int("operations", len(c.bindings)).Msg("started")
	return nil
}

// Stop refuses new calls, lets running ones finish, and leaves no goroutine. If
// ctx ends first, commits still under way are cut short and Stop says so.
func (c *Component) Stop(ctx context.Context) error {
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	return c.service.Close(ctx, c.drain(ctx))
}

// Ping reports whether the primary of the component's database answers. Without a database it returns nil.
func (c *Component) Ping(ctx context.Context) error {
	if c.service.Store == nil {
		return nil
	}
	return c.service.Store.Database().Client().Ping(mongostore.Outside(ctx), readpref.Primary())
}

// Outbox returns the events that the component's calls emit, or nil if it has no database.
// It makes the component an [outbox.Source].
func (c *Component) Outbox() *outbox.Outbox { return (*outbox.Outbox)(c.service.Outbox) }

// Manifest returns what the component was made from.
func (c *Component) Manifest() *manifest.Manifest { return c.manifest }

// Operation returns the operation bound under a name, or nil.
func (c *Component) Operation(name string) Callable {
	c.mu.Lock()
	defer c.mu.Unlock()
	if b := c.bound(name); b != nil {
		return b.callable
	}
	return nil
}
