package tracked_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/servers"
)

func TestAShardedCluster(t *testing.T) {
	t.Parallel()
	cluster, err := servers.StartSharded(t.Context(), servers.MongoConfig{})
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	client, err := mongo.Connect(options.Client().ApplyURI(cluster.URI))
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
	shard := func(t *testing.T, collection *mongo.Collection, key ...bson.E) {
		require.NoError(t, client.Database("admin").RunCommand(t.Context(), bson.D{
			{Key: "shardCollection", Value: collection.Database().Name() + "." + collection.Name()}, {Key: "key", Value: bson.D(key)},
		}).Err())
	}

	t.Run("a shard key other than _id is refused", func(t *testing.T) {
		b := newBank(t, client.Database("refused"), true)
		s, compound := openShop(t, b.db, inbox.Config{}), b.db.Collection("compound")
		shard(t, b.plain, bson.E{Key: "owner", Value: 1})
		shard(t, compound, bson.E{Key: "_id", Value: 1}, bson.E{Key: "owner", Value: 1})
		for _, collection := range []*mongo.Collection{b.plain, compound} {
			_, err := inbox.Track[Account](t.Context(), s.box, collection)
			require.ErrorIs(t, err, inbox.ErrUntrackable)
			require.ErrorContains(t, err, "owner")
		}
		require.ErrorContains(t, b.component().Start(t.Context()), "owner")
	})

	for way, byManifest := range ways {
		t.Run("documents on two shards/"+way, func(t *testing.T) {
			b := newBank(t, client.Database(way), byManifest)
			shard(t, b.plain, bson.E{Key: "_id", Value: "hashed"})
			b.associated = true
			testSkewOverMissing(t, b)
			testTransfers(t, b, 3)
		})
	}
}
