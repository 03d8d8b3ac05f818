// Package mongostore sends every MongoDB command of the engine, keeps the sessions
// that its transactions run on, and sorts the server's errors into classes.
//
// Commands use the primary and a majority, whatever the borrowed client prefers.
// Every transaction runs on a session listed in [SessionsCollection], so that
// other processes can end it if this one goes quiet.
package mongostore

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/internal/store"
)

// commandLimit is how long a command may go unanswered, so that a frozen primary is left behind.
const commandLimit = 4 * time.Second

// Store is the [store.Store] of one box or component.
type Store struct {
	// home is the collection of the box or the component, and db its database.
	home      store.Namespace
	db, admin *mongo.Database
	tasks     *store.Tasks
	log       zerolog.Logger
	retried   func(what string)

	starting sync.Mutex
	started  atomic.Bool
	server   server
	sessions sessions

	databases sync.Map // name to *mongo.Database
	created   sync.Map // store.Namespace of each collection that Ensure has seen to
	strict    sync.Map // store.Namespace of each collection whose validator has refused a lock
	rules     sync.Map // store.Namespace to *cachedRules
}

// New returns a store that has not touched the database yet. retried is told when a commit is asked for again.
func New(db *mongo.Database, collection string, tasks *store.Tasks, log zerolog.Logger, retried func(what string)) *Store {
	s := &Store{
		home: store.NamespaceOf(db.Name(), collection), db: Durable(db.Client(), db.Name()), admin: Durable(db.Client(), "admin"),
		tasks: tasks, log: log, retried: retried,
	}
	s.sessions.init(s)
	return s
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

// Database is the store's own database, as [Durable] opens it.
func (s *Store) Database() *mongo.Database { return s.db }

// Collection opens a collection of any database on the store's client.
func (s *Store) Collection(namespace store.Namespace) *mongo.Collection {
	db, name := s.locate(namespace)
	return db.Collection(name)
}

func (s *Store) locate(namespace store.Namespace) (db *mongo.Database, collection string) {
	name, collection := namespace.Split()
	if name == s.db.Name() {
		return s.db, collection
	}
	other, known := s.databases.Load(name)
	if !known {
		other, _ = s.databases.LoadOrStore(name, Durable(s.db.Client(), name))
	}
	return other.(*mongo.Database), collection
}

// Start checks that the server has transactions and lists the first sessions.
// Once it has succeeded it does nothing.
func (s *Store) Start(ctx context.Context) error {
	if s.started.Load() {
		return nil
	}
	s.starting.Lock()
	defer s.starting.Unlock()
	if s.started.Load() {
		return nil
	}
	ctx = Outside(ctx)
	if err := Persist(ctx, s.greet); err != nil {
		return err
	}
	if err := Persist(ctx, s.sessions.open); err != nil {
		return err
	}
	s.started.Store(true)
	return nil
}

// Close waits for the store's tasks and takes this process off the list of
// sessions. If ctx ends first, what is left is cut short.
func (s *Store) Close(ctx context.Context) error {
	s.sessions.stopRetrying()
	s.tasks.Close(ctx)
	return s.sessions.close(Outside(ctx))
}

// Outside returns ctx without any session that the caller put in it. It does not
// ask whether there is one, since asking gives a callback a transaction of its own.
func Outside(ctx context.Context) context.Context { return mongo.NewSessionContext(ctx, nil) }

// sessionProbe holds a session and nothing else.
var sessionProbe = mongo.NewSessionContext(context.Background(), new(mongo.Session))

// IsSessionKey reports whether key is the one under which the driver looks for a session in a context.
func IsSessionKey(key any) bool { return sessionProbe.Value(key) != nil }

// InTransaction reports whether a command sent with ctx would be part of a transaction.
func InTransaction(ctx context.Context) bool {
	session := mongo.SessionFromContext(ctx)
	return session != nil && session.TransactionRunning()
}

// Bounded runs a command that carries size bytes under its time limit.
func Bounded(ctx context.Context, size int, command func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, commandLimit+time.Duration(size>>20)*time.Second)
	defer cancel()
	return command(ctx)
}

// Persist is [store.Persist] for a command of the driver's.
func Persist(ctx context.Context, command func(context.Context) error) error {
	return store.Persist(ctx, func() error { return classify(Bounded(ctx, 0, command)) })
}
