package gateway_test

import (
	"context"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// raising is a handler that adds one to a counter, and answers 500 to any error.
func raising(orders *mongo.Collection, id string, runs *atomic.Int64) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		runs.Add(1)
		if _, err := orders.UpdateByID(r.Context(), id, bson.M{"$inc": bson.M{"n": 1}}); err != nil {
			http.Error(w, "its own answer", http.StatusInternalServerError)
		}
	}
}

// The server is the test's own, since other tests' transactions would pass for rivals.
func TestAFailedWriteIsRerunOnlyWhileItMayBeAConflict(t *testing.T) {
	t.Parallel()
	server := must(servers.StartReplicaSet(t.Context(), servers.MongoConfig{}))
	t.Cleanup(server.Stop)
	db := server.Members[0].Client().Database("shop")
	orders := db.Collection("orders")
	must(orders.InsertMany(t.Context(), []bson.M{{"_id": "text", "n": "no number"}, {"_id": "held", "n": 0}, {"_id": "hot", "n": 0}, {"_id": "other", "n": 0}}))
	once := guard(t, db, signedIn())
	var runs atomic.Int64

	t.Run("alone on the server", func(t *testing.T) {
		url := serve(t, once(raising(orders, "text", &runs))).URL
		// A heartbeat may commit during any one request.
		for try := 0; runs.Load() != 3; try++ {
			if runs.Store(0); try == 10 {
				t.Fatal("no request was answered after three runs")
			}
			post(t, url, "k", "").want(t, 500, "its own answer")
		}
	})

	t.Run("among other writes", func(t *testing.T) {
		runs.Store(0)
		failing := raising(orders, "text", &runs)
		url := serve(t, once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			must(orders.UpdateByID(t.Context(), "other", bson.M{"$inc": bson.M{"n": 1}}))
			failing(w, r)
		}))).URL
		equal(t, post(t, url, "k", "").want(t, 500, "its own answer").header.Get("Retry-After"), "")
		// The shortest pauses fit 21 runs in a second; the longest leave over 35 in ten.
		if runs.Load() > 25 {
			t.Errorf("the handler ran %d times", runs.Load())
		}
	})

	t.Run("behind a slow transaction", func(t *testing.T) {
		session := must(db.Client().StartSession())
		defer session.EndSession(context.Background())
		ok(t, session.StartTransaction())
		must(orders.UpdateByID(mongo.NewSessionContext(t.Context(), session), "held", bson.M{"$inc": bson.M{"n": 1}}))
		var slow sync.WaitGroup
		defer slow.Wait()
		slow.Go(func() {
			time.Sleep(2 * time.Second) // longer than a request is rerun with no rival in sight
			is(t, session.CommitTransaction(t.Context()), nil)
		})
		post(t, serve(t, once(raising(orders, "held", &runs))).URL, "held", "").want(t, 200, "")
		ok(t, orders.FindOne(t.Context(), bson.M{"_id": "held", "n": 2}).Err())
	})

	t.Run("on a hot document", func(t *testing.T) {
		const callers = 24
		raise := raising(orders, "hot", &runs)
		url := serve(t, once(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			raise(w, r)
			time.Sleep(50 * time.Millisecond) // so that the last caller waits for over a second
		}))).URL
		var group sync.WaitGroup
		for caller := range callers {
			group.Go(func() { post(t, url, strconv.Itoa(caller), "").want(t, 200, "") })
		}
		group.Wait()
		ok(t, orders.FindOne(t.Context(), bson.M{"_id": "hot", "n": callers}).Err())
	})
}
