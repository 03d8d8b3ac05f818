package oncetest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/oncetest"
)

func TestDatabaseTakesTransactionsAndIsDroppedWithItsTest(t *testing.T) {
	t.Parallel()
	other := oncetest.Database(t)
	named := bson.M{}
	t.Run("user", func(t *testing.T) {
		db := oncetest.Database(t)
		require.NotEqual(t, other.Name(), db.Name())
		named["name"] = db.Name()

		session, err := db.Client().StartSession()
		require.NoError(t, err)
		defer session.EndSession(t.Context())
		_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
			return db.Collection("pots").InsertOne(ctx, bson.M{"_id": "a"})
		})
		require.NoError(t, err)

		names, err := other.Client().ListDatabaseNames(t.Context(), named)
		require.NoError(t, err)
		require.Len(t, names, 1)
	})
	names, err := other.Client().ListDatabaseNames(t.Context(), named)
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestConnectReachesTheSameDatabaseThroughAClientWithItsOwnOptions(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	_, err := db.Collection("pots").InsertOne(t.Context(), bson.M{"_id": "a"})
	require.NoError(t, err)

	second := oncetest.Connect(t, db, options.Client().SetAppName(db.Name()))
	require.NoError(t, second.Collection("pots").FindOne(t.Context(), bson.M{"_id": "a"}).Err())

	ops, err := second.Client().Database("admin").Aggregate(t.Context(),
		bson.A{bson.M{"$currentOp": bson.M{}}, bson.M{"$match": bson.M{"appName": db.Name()}}})
	require.NoError(t, err)
	require.True(t, ops.Next(t.Context()), "the server does not know the client by its name")
}
