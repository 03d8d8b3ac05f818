package gateway_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

func guard(t *testing.T, db *mongo.Database, config gateway.Config) func(http.Handler) http.Handler {
	box := must(inbox.Open(t.Context(), db.Collection("orders"), inbox.Config{}))
	t.Cleanup(func() { ok(t, box.Close(context.Background())) })
	return must(gateway.Middleware(box, config))
}

// ordering is a handler that inserts an order and leaves the answer to then.
func ordering(db *mongo.Database, then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if _, err := db.Collection("orders").InsertOne(r.Context(), bson.M{}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		then(w, r)
	}
}

func count(t *testing.T, db *mongo.Database, collection string) int64 {
	return must(db.Collection(collection).CountDocuments(t.Context(), bson.M{}))
}

func TestAResponseReplaysExactlyButForItsCookies(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	const binary = "\x89PNG\r\n\x1a\n\x00\xff"
	inner := guard(t, db, signedIn())(ordering(db, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header()["Link"] = []string{"b", "a", "b", "caf\xe9"}
		w.Header().Add("Vary", "Accept")
		w.Header().Del("Outer")
		w.Header()["set-cookie"] = []string{"a=secret"}
		http.SetCookie(w, &http.Cookie{Name: "b", Value: "secret"})
		w.WriteHeader(http.StatusCreated)
		w.Header().Set("Late", "unsent")
		must(io.Copy(w, r.Body))
	}))
	var arrivals atomic.Int64
	url := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, name := range []string{"Request-Id", "Vary", "Outer"} {
			w.Header().Set(name, fmt.Sprint(arrivals.Load()))
		}
		arrivals.Add(1)
		inner.ServeHTTP(w, r)
	})).URL

	for i, body := range []string{binary, "another"} {
		a := post(t, url, "k", body).want(t, 201, "")
		equal(t, a.body, binary)
		equal(t, a.replayed(), i == 1)
		equal(t, len(a.header["Set-Cookie"]), 2-2*i)
		equal(t, fmt.Sprint(a.header["Link"], a.header["Vary"], a.header["Request-Id"], a.header["Outer"], a.header["Late"], a.header["Content-Type"]),
			fmt.Sprintf("[b a b caf\xe9] [%d Accept] [%[1]d] [] [] [image/png]", i))
	}
	equal(t, count(t, db, "orders"), 1)
	equal(t, bytes.Contains(must(db.Collection("orders_inbox").FindOne(t.Context(), bson.M{}).Raw()), []byte("secret")), false)
}

func TestWhatFailsIsRolledBackAndForgotten(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	url := serve(t, guard(t, db, signedIn())(ordering(db, func(w http.ResponseWriter, r *http.Request) {
		switch string(must(io.ReadAll(r.Body))) {
		case "400":
			http.Error(w, "no", http.StatusBadRequest)
		case "500":
			http.Error(w, "broken", http.StatusInternalServerError)
		case "panic":
			fmt.Fprint(w, "secret")
			panic("secret")
		case "abort":
			panic(http.ErrAbortHandler)
		case "huge":
			_, _ = w.Write(make([]byte, gateway.MaxResponse+1))
		case "largest":
			must(w.Write(make([]byte, gateway.MaxResponse)))
		}
	}))).URL
	post(t, url, "k", "400").want(t, 400, "no")
	post(t, url, "k", "500").want(t, 500, "broken")
	equal(t, post(t, url, "k", "panic").want(t, 500, "").problem(t).Detail, "")
	post(t, url, "k", "huge").want(t, 500, "internal")
	post(t, url, "k", strings.Repeat("x", 4<<20+1)).want(t, 413, "")
	ask(t, "POST", url, "", "User", "u1").want(t, 400, "missing")
	ask(t, "POST", url, "", gateway.KeyHeader, "k").want(t, 401, "")
	aborted := must(http.NewRequest("POST", url, strings.NewReader("abort")))
	aborted.Header = http.Header{"User": {"u1"}, gateway.KeyHeader: {"k"}}
	if response, err := http.DefaultClient.Do(aborted); err == nil {
		t.Errorf("an aborted handler answered %s, %v", response.Status, response.Body.Close())
	}
	equal(t, count(t, db, "orders")+count(t, db, "orders_inbox"), 0)

	for _, replayed := range []bool{false, true} {
		a := post(t, url, "k", "largest").want(t, 200, "")
		equal(t, len(a.body), gateway.MaxResponse)
		equal(t, a.replayed(), replayed)
	}
	ask(t, "GET", url, "").want(t, 200, "") // unguarded
	equal(t, count(t, db, "orders"), 2)
}

func TestNothingIsSentBeforeTheCommit(t *testing.T) {
	t.Parallel()
	proxy := must(wire.Start(oncetest.URI(t)))
	t.Cleanup(proxy.Close)
	db := oncetest.Connect(t, oncetest.Database(t), proxy.Options())
	inner := guard(t, db, signedIn())(ordering(db, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "done")
		controller := http.NewResponseController(w)
		is(t, controller.Flush(), nil)
		_, _, err := controller.Hijack()
		is(t, err, http.ErrNotSupported)
	}))
	held := proxy.Hold("commitTransaction", wire.All)
	w, r, done := httptest.NewRecorder(), httptest.NewRequest("POST", "/", nil), make(chan struct{})
	r.Header = http.Header{"User": {"u1"}, gateway.KeyHeader: {"k"}}
	go func() { defer close(done); inner.ServeHTTP(w, r) }()
	<-held.Hit()
	equal(t, w.Flushed || w.Body.Len() > 0, false)
	held.Release()
	<-done
	equal(t, w.Body.String(), "done")
}

func TestATwinInAnotherProcessWaitsForTheFirstReply(t *testing.T) {
	t.Parallel()
	db, commands := oncetest.Database(t), new(wire.Counter)
	other := oncetest.Connect(t, db, options.Client().SetMonitor(commands.Monitor()))
	entered, release := make(chan struct{}), make(chan struct{})
	first := serve(t, guard(t, db, signedIn())(ordering(db, func(w http.ResponseWriter, _ *http.Request) {
		close(entered)
		<-release
		fmt.Fprint(w, "first")
	})))
	second := serve(t, guard(t, other, signedIn())(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the twin's handler ran") })))
	var group sync.WaitGroup
	group.Go(func() { post(t, first.URL, "k", "").want(t, 200, "first") })
	<-entered
	commands.Reset()
	group.Go(func() { equal(t, post(t, second.URL, "k", "").want(t, 200, "first").replayed(), true) })
	for commands.Counts()["insert"]+commands.Counts()["bulkWrite"] < 3 && !t.Failed() {
		time.Sleep(time.Millisecond)
	}
	close(release)
	group.Wait()
	equal(t, count(t, db, "orders"), 1)
}

func TestASwallowedConflictIsRetriedWithAFreshRequest(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	must(db.Collection("orders").InsertOne(t.Context(), bson.M{"_id": "busy", "n": 0}))
	raise := func(ctx context.Context) error {
		_, err := db.Collection("orders").UpdateByID(ctx, "busy", bson.M{"$inc": bson.M{"n": 1}})
		return err
	}
	var runs atomic.Int64
	url := serve(t, guard(t, db, signedIn())(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Add("Run", "one")
		w.Header().Add("Body", string(must(io.ReadAll(r.Body))))
		if runs.Add(1) <= 5 {
			is(t, raise(t.Context()), nil) // another writer, after the transaction's snapshot
		}
		if err := raise(r.Context()); err != nil {
			http.Error(w, "failed", http.StatusInternalServerError)
		}
	}))).URL
	a := post(t, url, "k", "body").want(t, 200, "")
	equal(t, fmt.Sprint(a.body, a.header["Run"], a.header["Body"]), "[one] [body]")
	ok(t, db.Collection("orders").FindOne(t.Context(), bson.M{"n": 6}).Err())
}

func TestAWriteThatAlwaysFails(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	must(db.Collection("orders").InsertOne(t.Context(), bson.M{"_id": "taken"}))
	url := serve(t, guard(t, db, signedIn())(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, err := db.Collection("orders").InsertOne(r.Context(), bson.M{"_id": "taken"}); err != nil {
			http.Error(w, "its own answer", must(strconv.Atoi(r.URL.Path[1:])))
		}
	}))).URL
	post(t, url+"/409", "k", "").want(t, 409, "its own answer")
	post(t, url+"/200", "k", "").want(t, 500, "internal")
	equal(t, count(t, db, "orders_inbox"), 0)
}

func TestTheMiddlewareComparesInputs(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	url := serve(t, guard(t, db, gateway.Config{Anonymous: true, CompareInput: true})(ordering(db, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNoContent)
	}))).URL
	post(t, url, "k", `{"a":9007199254740992,"b":2}`).want(t, 204, "")
	equal(t, post(t, url, "k", `{ "b": 2, "a": 9007199254740992 }`).want(t, 204, "").replayed(), true)
	post(t, url, "k", `{"a":9007199254740993,"b":2}`).want(t, 422, "input-changed")
	post(t, url+"?c", "k", `{"a":9007199254740992,"b":2}`).want(t, 422, "input-changed")
	equal(t, count(t, db, "orders"), 1)
}
