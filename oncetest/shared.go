package oncetest

import (
	"context"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const disconnectTimeout = 2 * time.Second

// The tests of one binary share a server. It starts on first use and dies with the binary, so no TestMain is needed.
var (
	sharedMongo  = sync.OnceValues(func() (*Mongo, error) { return StartMongo(context.Background()) })
	sharedRabbit = sync.OnceValues(func() (*Rabbit, error) { return StartRabbit(context.Background()) })
)

// Database returns an empty database with a name of its own, which is dropped when the test ends. All tests of a
// binary share one server, found as [StartMongo] does, and one client. Without a server the test fails.
func Database(t testing.TB) *mongo.Database {
	t.Helper()
	db := need(t, sharedMongo).freshDatabase()
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
		defer cancel()
		if err := db.Drop(ctx); err != nil {
			t.Errorf("oncetest: drop database %s (a transaction left open would block this): %v", db.Name(), err)
		}
	})
	return db
}

// URI returns the connection string of the server that [Database] uses.
func URI(t testing.TB) string {
	t.Helper()
	return need(t, sharedMongo).URI
}

// Connect returns db, which came from [Database], as seen through a new client with opts applied over [URI]:
// a second instance of a service, or one with a command monitor or an application name for fail points.
// The client is disconnected when the test ends.
func Connect(t testing.TB, db *mongo.Database, opts ...*options.ClientOptions) *mongo.Database {
	t.Helper()
	client, err := mongo.Connect(append([]*options.ClientOptions{options.Client().ApplyURI(URI(t))}, opts...)...)
	if err != nil {
		t.Fatalf("oncetest: connect: %v", err)
	}
	t.Cleanup(func() {
		// The test may have cut this client off, or disconnected it itself.
		ctx, cancel := context.WithTimeout(context.Background(), disconnectTimeout)
		defer cancel()
		_ = client.Disconnect(ctx)
	})
	return client.Database(db.Name())
}

// AMQPURL returns the address of a broker, found as [StartRabbit] does. All tests of a binary share it, so each
// should give its queues and exchanges names of their own. Without a broker the test fails.
func AMQPURL(t testing.TB) string {
	t.Helper()
	return need(t, sharedRabbit).URL
}

func need[Server any](t testing.TB, start func() (Server, error)) Server {
	t.Helper()
	server, err := start()
	if err != nil {
		t.Fatal(err)
	}
	return server
}
