package oncetest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// cleanupTimeout bounds dropping databases and closing clients.
const cleanupTimeout = time.Minute

// Mongo is a MongoDB deployment to test against.
type Mongo struct {
	// URI is the connection string.
	URI string

	client     *mongo.Client
	stopServer func() // nil for a server that is not ours
	stopOnce   sync.Once

	mu        sync.Mutex
	databases []*mongo.Database
}

// StartMongo returns the first of these that is available:
//
//  1. the deployment at MONGODB_URI;
//  2. a new one-member replica set, run by the mongod on PATH;
//  3. the same in Docker;
//  4. the same from conda-forge, which micromamba installs once into the user's cache folder.
//
// ONCEBOX_MONGODB_VERSION picks a conda-forge version, and rules out 2 and 3. ctx bounds only the start.
func StartMongo(ctx context.Context) (*Mongo, error) {
	uri, stop, err := findMongo(ctx)
	if err != nil {
		return nil, fmt.Errorf("oncetest: start MongoDB: %w", err)
	}
	m := &Mongo{URI: uri, stopServer: stop}
	if m.client, err = mongo.Connect(options.Client().ApplyURI(uri)); err == nil {
		err = m.client.Ping(ctx, readpref.Primary())
	}
	if err != nil {
		m.Stop()
		if stop == nil {
			return nil, fmt.Errorf("oncetest: connect to MONGODB_URI: %w", err)
		}
		return nil, fmt.Errorf("oncetest: connect to the new MongoDB server: %w", err)
	}
	return m, nil
}

func findMongo(ctx context.Context) (uri string, stop func(), err error) {
	if uri := strings.TrimSpace(os.Getenv("MONGODB_URI")); uri != "" {
		return uri, nil, nil
	}
	if servers.ChosenMongoVersion() == "" && !servers.OnPath("mongod") && dockerRuns(ctx) {
		return mongoInDocker(ctx)
	}
	set, err := servers.StartReplicaSet(ctx, servers.MongoConfig{})
	if errors.Is(err, servers.ErrNotInstalled) && servers.ChosenMongoVersion() == "" {
		err = fmt.Errorf("%w: install MongoDB (mongod), Docker or micromamba, or set MONGODB_URI to a replica set", err)
	}
	if err != nil {
		return "", nil, err
	}
	return set.URI, set.Stop, nil
}

// Client returns a client of the deployment. Stop disconnects it.
func (m *Mongo) Client() *mongo.Client { return m.client }

// NewDatabase returns an empty database with a name of its own. Stop drops it.
func (m *Mongo) NewDatabase() *mongo.Database {
	db := m.freshDatabase()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.databases = append(m.databases, db)
	return db
}

func (m *Mongo) freshDatabase() *mongo.Database {
	return m.client.Database("oncetest_" + strings.ToLower(rand.Text()))
}

// Stop ends a server that StartMongo started, and removes its data. On a server given by MONGODB_URI it drops the
// databases from NewDatabase and touches nothing else. It may be called again.
func (m *Mongo) Stop() {
	m.stopOnce.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		if m.stopServer != nil {
			defer m.stopServer()
			cancel() // nothing on a server that is about to go is worth waiting for
		} else {
			m.dropDatabases(ctx)
		}
		if m.client != nil {
			_ = m.client.Disconnect(ctx) // fails only if the caller has disconnected it
		}
	})
}

func (m *Mongo) dropDatabases(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, db := range m.databases {
		if err := db.Drop(ctx); err != nil {
			fmt.Fprintf(os.Stderr, "oncetest: database %s is left behind: %v\n", db.Name(), err)
		}
	}
}
