// Package call is the one path of a call, whether it comes through inbox.Once or
// a manifest's operation: admit it, merge it with its duplicates, let the engine
// run and commit it, and answer.
package call

import (
	"context"
	"errors"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/telemetry"
)

// Service is what the calls of one box or component share.
type Service struct {
	// Source is the component's id or the box's collection. It begins the label of each event.
	Source string
	// Collection is that of the box or of the entities, which the other collections are named after.
	Collection string
	Log        zerolog.Logger
	Telemetry  *telemetry.Instruments
	Gate       Gate
	Outbox     *Outbox
	// CheckAwaited, if set, returns an error for a receiver of an event that this service will never emit.
	CheckAwaited func(label string) error

	// Store, Engine and Tasks are nil without a database.
	Store  *mongostore.Store
	Engine *engine.Engine
	Tasks  *store.Tasks

	inbox      store.Namespace
	duplicates duplicates
}

// NewService returns a service that has not touched the database yet. db may be nil.
func NewService(db *mongo.Database, source, collection string, log zerolog.Logger, traces trace.TracerProvider, metrics metric.MeterProvider) *Service {
	s := &Service{
		Source: source, Collection: collection,
		Log: log.With().Str("component", source).Logger(), Telemetry: telemetry.New(source, traces, metrics),
	}
	if db != nil {
		s.Tasks = store.NewTasks()
		s.Store = mongostore.New(db, collection, s.Tasks, s.Log, s.Telemetry.Retry)
		s.Engine = engine.New(s.Store, s.Tasks, s.Telemetry)
		s.Outbox, s.inbox = &Outbox{service: s}, s.Namespace(record.Suffix)
	}
	return s
}

// Namespace names the service's collection with a suffix, which may be empty.
func (s *Service) Namespace(suffix string) store.Namespace {
	return store.NamespaceOf(s.Store.Database().Name(), s.Collection+suffix)
}

// Now is the time by which records and entities are dated.
func (s *Service) Now() time.Time { return s.Store.Now() }

// Close joins the result of draining the calls with that of ending the work in the background.
func (s *Service) Close(ctx context.Context, drained error) error {
	if s.Store == nil {
		return drained
	}
	return errors.Join(drained, s.Store.Close(ctx))
}
