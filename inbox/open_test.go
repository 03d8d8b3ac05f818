package inbox_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.uber.org/goleak"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

func TestOpenRefusesAnInboxThatWouldForgetOrConfuseCalls(t *testing.T) {
	t.Parallel()
	index := func(field string, with *options.IndexOptionsBuilder) func(*mongo.Database) error {
		return func(db *mongo.Database) error {
			_, err := db.Collection("orders_inbox").Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.M{field: 1}, Options: with.SetName("theirs")})
			return err
		}
	}
	created := func(with *options.CreateCollectionOptionsBuilder) func(*mongo.Database) error {
		return func(db *mongo.Database) error { return db.CreateCollection(t.Context(), "orders_inbox", with) }
	}
	for name, c := range map[string]struct {
		prepare func(*mongo.Database) error
		refusal string
	}{
		"a short TTL on at":      {index("at", options.Index().SetExpireAfterSeconds(3599)), `dropIndex("theirs")`},
		"a long TTL on at":       {index("at", options.Index().SetExpireAfterSeconds(3600)), ""},
		"a TTL inside the reply": {index("reply.output.at", options.Index().SetExpireAfterSeconds(1e6)), "before their window"},
		"ours by another name":   {index("expires", options.Index().SetExpireAfterSeconds(0)), ""},
		"no TTL on expires":      {index("expires", options.Index()), "drop any other index"},
		"a unique index":         {index("entry", options.Index().SetUnique(true)), "clash"},
		"a collation":            {created(options.CreateCollection().SetCollation(&options.Collation{Locale: "en", Strength: 1})), "collation"},
		"a capped collection":    {created(options.CreateCollection().SetCapped(true).SetSizeInBytes(4096)), "capped"},
	} {
		t.Run(name, func(t *testing.T) {
			db := oncetest.Database(t)
			is(t, c.prepare(admin.Of(t, db)), nil)
			_, err := inbox.Open(t.Context(), db.Collection("orders"), inbox.Config{})
			if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
				t.Fatalf("got %v, want %q", err, c.refusal)
			}
		})
	}
}

func expiry(t *testing.T, s *shop) time.Duration {
	t.Helper()
	_, err := s.place(t.Context(), "id", "a", nil)
	is(t, err, nil)
	record, err := s.orders.Database().Collection("orders_inbox").FindOne(t.Context(), bson.D{}).Raw()
	is(t, err, nil)
	return time.Until(record.Lookup("expires").Time()).Round(time.Minute)
}

func TestRetentionComesFromTheEnvironmentAndIsNeverUnderTheFloor(t *testing.T) {
	db := oncetest.Database(t)
	if _, err := inbox.Open(t.Context(), db.Collection("orders"), inbox.Config{Retention: 599 * time.Second}); err == nil {
		t.Error("599 seconds in Config were taken")
	}
	t.Setenv("TOA_INBOX_RETENTION", "599")
	if _, err := inbox.Open(t.Context(), db.Collection("orders"), inbox.Config{}); err == nil {
		t.Error("599 seconds in the environment were taken")
	}
	t.Setenv("TOA_INBOX_RETENTION", "7200")
	if got := expiry(t, openShop(t, db)); got != 2*time.Hour {
		t.Errorf("the record expires in %v", got)
	}
}

func TestASlowHostClockDoesNotShortenTheWindow(t *testing.T) {
	t.Parallel()
	proxy, err := wire.Start(oncetest.URI(t))
	is(t, err, nil)
	t.Cleanup(proxy.Close)
	proxy.Rewrite("hello", wire.All, func(reply bson.D) bson.D {
		for i, member := range reply {
			if member.Key == "localTime" {
				reply[i].Value = time.Now().Add(time.Hour)
			}
		}
		return reply
	})
	if got := expiry(t, openShop(t, oncetest.Connect(t, oncetest.Database(t), proxy.Options()))); got != 2*time.Hour {
		t.Errorf("by the host's clock the record expires in %v", got)
	}
}

// It is not parallel, since it counts goroutines.
func TestAnIdleBoxHasNoGoroutine(t *testing.T) {
	db := oncetest.Database(t)
	openShop(t, db) // so that the driver's own goroutines exist
	existing := goleak.IgnoreCurrent()
	s := openShop(t, db)
	expiry(t, s)
	goleak.VerifyNone(t, existing)

	is(t, s.Close(t.Context()), nil)
	_, err := s.place(t.Context(), "id", "a", nil)
	is(t, err, inbox.ErrStopped)
	is(t, db.Client().Ping(context.Background(), nil), nil)
}
