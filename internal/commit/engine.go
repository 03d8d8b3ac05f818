// Package commit is the only code that opens, retries and groups transactions.
//
// A call hands in a [Job]: plain data, so retrying it reruns no user code. Jobs
// that are ready together share one transaction. There is no timer: an idle
// engine sends a job at once, and jobs that arrive meanwhile form the next group.
//
// Invariants:
//   - A job commits whole or not at all, and is reported committed only after a
//     majority has it.
//   - A job built on the uncommitted state of another commits with it or after
//     it. If that one fails, this one fails with [ErrRedo]. VERSION alone could
//     not tell, since another process may write the same number.
//   - A job is blamed for an error only when the error is shown to be its own.
//     A group that fails leaves its lane and is weeded or split on the side.
//   - Every transaction runs on a session listed in [SessionsCollection], so
//     that others can end it if this process goes quiet.
//
// A job passes through queue.go (grouping), weed.go (versions), plan.go
// (statements), send.go (commands) and transaction.go; resolve.go takes the groups
// that fail, and contest.go and lock.go the entries that other processes fight over.
package commit

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/internal/telemetry"
)

// Engine commits the writes of one component or one box.
type Engine struct {
	// Name is the collection of the entities, which the other collections are named after.
	Name      string
	Log       zerolog.Logger
	Telemetry *telemetry.Instruments

	db, admin *mongo.Database
	// life ends when Close gives up waiting. Work shared by calls runs under it,
	// never under one caller's context.
	life context.Context
	end  context.CancelFunc
	work tasks

	starting sync.Mutex
	started  atomic.Bool
	server   server
	sessions sessions
	queue    queue
	rules    rules
	attached sync.Map
}

// New returns an engine that has not touched the database yet.
func New(db *mongo.Database, name string, log zerolog.Logger, instruments *telemetry.Instruments) *Engine {
	e := &Engine{Name: name, Log: log, Telemetry: instruments, db: Durable(db.Client(), db.Name()), admin: Durable(db.Client(), "admin")}
	e.life, e.end = context.WithCancel(context.Background())
	e.sessions.init(e)
	e.queue.init()
	return e
}

// Durable opens a database on a borrowed client, with none of that client's
// preferences: the primary, majority reads and writes, plain encoding.
func Durable(client *mongo.Client, name string) *mongo.Database {
	return client.Database(name, options.Database().
		SetReadPreference(readpref.Primary()).
		SetReadConcern(readconcern.Majority()).
		SetWriteConcern(writeconcern.Majority()).
		SetRegistry(bson.NewRegistry()).
		SetBSONOptions(&options.BSONOptions{}))
}

// Database is the engine's database, as [Durable] opens it.
func (e *Engine) Database() *mongo.Database { return e.db }

// Start checks that the server has transactions and lists the first sessions.
// Once it has succeeded it does nothing.
func (e *Engine) Start(ctx context.Context) error {
	if e.started.Load() {
		return nil
	}
	e.starting.Lock()
	defer e.starting.Unlock()
	if e.started.Load() {
		return nil
	}
	ctx = Outside(ctx)
	if err := Persist(ctx, e.greet); err != nil {
		return err
	}
	if err := Persist(ctx, e.sessions.open); err != nil {
		return err
	}
	e.started.Store(true)
	return nil
}

// Close waits for the jobs in hand and takes this process off the list of
// sessions. If ctx ends first, what is left is cut short.
func (e *Engine) Close(ctx context.Context) error {
	defer context.AfterFunc(ctx, e.end)()
	e.sessions.stopRetrying()
	e.work.wait()
	defer e.end()
	return e.sessions.close(Outside(ctx))
}

// Go runs work that Close waits for. Its context ends if Close stops waiting.
func (e *Engine) Go(work func(context.Context)) {
	e.work.add()
	go func() {
		defer e.work.done()
		work(e.life)
	}()
}

// Attached returns the engine's one T, so that a package which adds writes to
// its commits can keep state for it without a global.
func Attached[T any](e *Engine) *T {
	value, ok := e.attached.Load(reflect.TypeFor[T]())
	if !ok {
		value, _ = e.attached.LoadOrStore(reflect.TypeFor[T](), new(T))
	}
	return value.(*T)
}

// Outside returns ctx without any session that the caller put in it.
func Outside(ctx context.Context) context.Context {
	if mongo.SessionFromContext(ctx) == nil {
		return ctx
	}
	return mongo.NewSessionContext(ctx, nil)
}

// tasks counts goroutines. Unlike a WaitGroup, it may grow from zero while someone waits.
type tasks struct {
	mu      sync.Mutex
	running int
	idle    sync.Cond
}

func (t *tasks) add() {
	t.mu.Lock()
	t.running++
	t.mu.Unlock()
}

func (t *tasks) done() {
	t.mu.Lock()
	if t.running--; t.running == 0 {
		t.idle.Broadcast()
	}
	t.mu.Unlock()
}

func (t *tasks) wait() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.idle.L = &t.mu
	for t.running > 0 {
		t.idle.Wait()
	}
}
