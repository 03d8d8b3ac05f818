package servers_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// patience is how long a test waits for what should take moments.
const patience = 2 * time.Minute

func start(t *testing.T, how func(context.Context, servers.MongoConfig) (*servers.Mongo, error), config servers.MongoConfig) (*servers.Mongo, *mongo.Collection) {
	t.Helper()
	m, err := how(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(m.Stop)
	return m, pots(t, options.Client().ApplyURI(m.URI))
}

func pots(t *testing.T, opts *options.ClientOptions) *mongo.Collection {
	t.Helper()
	client, err := mongo.Connect(opts)
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(t.Context()) })
	return client.Database("tea").Collection("pots")
}

func admin(t *testing.T, m *servers.Member, command bson.D) bson.M {
	t.Helper()
	var reply bson.M
	require.NoError(t, m.Client().Database("admin").RunCommand(t.Context(), command).Decode(&reply))
	return reply
}

func TestStandaloneIsInNoSetAndTakesItsSettings(t *testing.T) {
	t.Parallel()
	m, _ := start(t, servers.StartStandalone, servers.MongoConfig{
		Parameters: map[string]string{"ttlMonitorSleepSecs": "7"},
		Flags:      []string{"--notablescan"},
	})
	server := m.Members[0]
	require.NotContains(t, admin(t, server, bson.D{{Key: "hello", Value: 1}}), "setName")
	parameters := admin(t, server, bson.D{{Key: "getParameter", Value: "*"}})
	require.EqualValues(t, 7, parameters["ttlMonitorSleepSecs"])
	require.Equal(t, true, parameters["enableTestCommands"])
	require.Equal(t, true, parameters["notablescan"])

	m.Stop()
	require.NoFileExists(t, server.LogPath())
	require.ErrorContains(t, server.Restart(t.Context()), "stopped")
}

func TestAServerThatCannotStartSaysWhy(t *testing.T) {
	t.Parallel()
	_, err := servers.StartReplicaSet(t.Context(), servers.MongoConfig{Flags: []string{"--no-such-flag"}})
	require.ErrorContains(t, err, "--no-such-flag")

	_, err = servers.StartReplicaSet(t.Context(), servers.MongoConfig{Version: "../8"})
	require.ErrorContains(t, err, `version "../8"`)
}

func TestAReplicaSetWithAccessControlOutlivesItsPrimaries(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	m, collection := start(t, servers.StartReplicaSet,
		servers.MongoConfig{Members: 3, Auth: true, ElectionTimeout: 2 * time.Second})
	_, err := collection.InsertOne(ctx, bson.M{"_id": "kept"})
	require.NoError(t, err)

	primary := func() *servers.Member {
		member, err := m.Primary(ctx)
		require.NoError(t, err)
		return member
	}
	first := primary()
	stranger := pots(t, options.Client().SetHosts([]string{first.Addr}).SetDirect(true))
	require.ErrorContains(t, stranger.FindOne(ctx, bson.M{}).Err(), "Unauthorized")

	require.NoError(t, m.StepDown(ctx))
	second := primary()
	require.NotEqual(t, first.Addr, second.Addr)

	require.NoError(t, second.Freeze())
	third := primary()
	require.NotEqual(t, second.Addr, third.Addr)
	require.NoError(t, second.Thaw())

	third.Kill()
	require.NoError(t, third.Restart(ctx))
	restarted := third.Client().Database("tea", options.Database().SetReadPreference(readpref.Nearest()))
	require.Eventually(t, func() bool {
		return restarted.Collection("pots").FindOne(ctx, bson.M{"_id": "kept"}).Err() == nil
	}, patience, 50*time.Millisecond)
}

func TestAShardedClusterSpreadsACollectionOverBothShards(t *testing.T) {
	t.Parallel()
	m, collection := start(t, servers.StartSharded, servers.MongoConfig{})
	admin(t, m.Members[0], bson.D{{Key: "shardCollection", Value: "tea.pots"}, {Key: "key", Value: bson.M{"_id": "hashed"}}})
	var documents []bson.M
	for id := range 50 {
		documents = append(documents, bson.M{"_id": id})
	}
	_, err := collection.InsertMany(t.Context(), documents)
	require.NoError(t, err)

	require.Len(t, m.Shards, 2)
	for _, shard := range m.Shards {
		count, err := shard.Members[0].Client().Database("tea").Collection("pots").EstimatedDocumentCount(t.Context())
		require.NoError(t, err)
		require.Positive(t, count)
	}
}
