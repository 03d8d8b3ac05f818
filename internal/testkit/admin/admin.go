// Package admin gives a test's own set-up the rights that the service under test
// lacks when internal/testkit/leastprivilege runs the suite.
package admin

import (
	"cmp"
	"os"
	"testing"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/oncetest"
)

// Variable holds the connection string of the shared server's root user, if it has one.
const Variable = "ONCEBOX_TEST_ADMIN_URI"

// URI reaches the shared server with every right.
func URI(t testing.TB) string { return cmp.Or(os.Getenv(Variable), oncetest.URI(t)) }

// Of returns db, which is on the shared server, with every right.
func Of(t testing.TB, db *mongo.Database) *mongo.Database {
	t.Helper()
	if os.Getenv(Variable) == "" {
		return db
	}
	return oncetest.Connect(t, db, options.Client().ApplyURI(URI(t)))
}
