package inbox_test

import (
	"bytes"
	"context"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

func TestRecordsOfAnEarlierToaAreGivenAnExpiry(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		ttl  int32
		want time.Duration
	}{"a shorter inbox_at": {600, time.Hour}, "a longer one": {7200, 2 * time.Hour}, "one dropped by hand": {0, time.Hour}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, at := oncetest.Database(t), time.Now().Truncate(time.Second).UTC()
			records := admin.Of(t, db).Collection("orders_inbox")
			_, err := records.InsertMany(t.Context(), []bson.M{
				{"_id": "old", "reply": bson.M{"output": "first"}, "at": at},
				{"_id": "new", "reply": bson.M{}, "at": at, "expires": at.Add(time.Minute)},
			})
			require.NoError(t, err)
			if c.ttl > 0 {
				_, err = records.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{"at": 1}, Options: options.Index().SetName("inbox_at").SetExpireAfterSeconds(c.ttl)})
				require.NoError(t, err)
			}

			// Instances start together.
			var boxes [3]*inbox.Box
			var errs [3]error
			var starting sync.WaitGroup
			for i := range boxes {
				starting.Go(func() {
					boxes[i], errs[i] = inbox.Open(t.Context(), records.Database().Collection("orders"), inbox.Config{Retention: time.Hour})
				})
			}
			starting.Wait()
			for i, box := range boxes {
				require.NoError(t, errs[i])
				t.Cleanup(func() { require.NoError(t, box.Close(context.Background())) })
			}

			for id, want := range map[string]time.Duration{"old": c.want, "new": time.Minute} {
				record, err := records.FindOne(t.Context(), bson.M{"_id": id}).Raw()
				require.NoError(t, err)
				require.Equal(t, want, record.Lookup("expires").Time().Sub(at), id)
			}
			indexes, err := records.Indexes().ListSpecifications(t.Context())
			require.NoError(t, err)
			require.Len(t, indexes, 2)
			require.Equal(t, "inbox_expires", indexes[1].Name)
			reply, err := inbox.Once(t.Context(), boxes[0], "place", "old", func(context.Context) (string, error) { return "second", nil })
			require.NoError(t, err)
			require.Equal(t, "first", reply)
		})
	}
}

func TestAnInboxAtThatCannotBeDroppedStopsTheStartOnlyIfItIsTooShort(t *testing.T) {
	t.Parallel()
	proxy, err := wire.Start(admin.URI(t))
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	proxy.Rewrite("dropIndexes", wire.All, func(bson.D) bson.D {
		return bson.D{{Key: "ok", Value: 0}, {Key: "code", Value: 13}, {Key: "errmsg", Value: "not authorized"}}
	})
	for _, ttl := range []int32{600, 3600} {
		db := oncetest.Database(t)
		_, err := admin.Of(t, db).Collection("orders_inbox").Indexes().CreateOne(t.Context(),
			mongo.IndexModel{Keys: bson.M{"at": 1}, Options: options.Index().SetName("inbox_at").SetExpireAfterSeconds(ttl)})
		require.NoError(t, err)
		var log bytes.Buffer
		box, err := inbox.Open(t.Context(), oncetest.Connect(t, db, options.Client().ApplyURI(admin.URI(t)), proxy.Options()).Collection("orders"),
			inbox.Config{Retention: time.Hour, Logger: zerolog.New(zerolog.SyncWriter(&log))})
		if ttl == 600 {
			require.ErrorContains(t, err, `dropIndex("inbox_at")`)
			continue
		}
		require.NoError(t, err)
		require.NoError(t, box.Close(t.Context()))
		require.Contains(t, log.String(), "privilege dropIndex")
	}
}
