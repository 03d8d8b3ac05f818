package oncetest_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/oncetest"
)

func TestOnAGivenServerStopDropsOnlyItsOwnDatabases(t *testing.T) {
	theirs := oncetest.Database(t)
	_, err := theirs.Collection("pots").InsertOne(t.Context(), bson.M{})
	require.NoError(t, err)

	t.Setenv("MONGODB_URI", " "+oncetest.URI(t)+"\r\n")
	server, err := oncetest.StartMongo(t.Context())
	require.NoError(t, err)
	require.Equal(t, oncetest.URI(t), server.URI)
	ours := server.NewDatabase()
	_, err = ours.Collection("pots").InsertOne(t.Context(), bson.M{})
	require.NoError(t, err)
	server.Stop()
	server.Stop()

	names, err := theirs.Client().ListDatabaseNames(t.Context(), bson.M{})
	require.NoError(t, err)
	require.Contains(t, names, theirs.Name())
	require.NotContains(t, names, ours.Name())
}

func TestABadMongoURIIsNamedButNotQuoted(t *testing.T) {
	t.Setenv("MONGODB_URI", "mongo://me:secret@127.0.0.1")
	_, err := oncetest.StartMongo(t.Context())
	require.ErrorContains(t, err, "MONGODB_URI")
	require.NotContains(t, err.Error(), "secret")
}

func TestAVersionThatCannotBeInstalledSaysWhatIsMissing(t *testing.T) {
	t.Setenv("MONGODB_URI", "")
	t.Setenv("ONCEBOX_MONGODB_VERSION", "0.0.1")
	t.Setenv("PATH", t.TempDir())
	_, err := oncetest.StartMongo(t.Context())
	require.ErrorContains(t, err, "mongodb 0.0.1: not installed, and micromamba is not on PATH")
}
