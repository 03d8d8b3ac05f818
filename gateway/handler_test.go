package gateway_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func TestADuplicateGetsTheFirstReplyWhateverItsBody(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	first := post(t, p.URL+"/pots/a", "k", `{"cents":5}`).want(t, 200, `{"id":"a","balance":5}`)
	equal(t, first.replayed(), false)
	equal(t, first.header.Get("Content-Type"), "application/json")
	post(t, p.URL+"/pots/a", "other", `{"cents":1}`).want(t, 200, `"balance":6`)
	for _, body := range []string{`{"cents":5}`, `{"cents":9}`, `not JSON`} {
		again := post(t, p.URL+"/pots/a?try=2", `"k"`, body).want(t, 200, "")
		equal(t, again.body, first.body)
		equal(t, again.replayed(), true)
	}
	p.wantBalance(t, "a", 6)
}

func TestTwinsOnTwoInstancesHaveOneEffect(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	instances := []*pots{startPotsOn(t, db), startPotsOn(t, oncetest.Connect(t, db))}
	answers := make([]answer, 16)
	var group sync.WaitGroup
	for i := range answers {
		group.Go(func() { answers[i] = post(t, instances[i%2].URL+"/pots/a", "k", `{"cents":5}`) })
	}
	group.Wait()
	firsts := 0
	for _, a := range answers {
		if !a.want(t, 200, `"balance":5`).replayed() {
			firsts++
		}
	}
	equal(t, firsts, 1)
	instances[0].wantBalance(t, "a", 5)
}

func TestTheIdentityIsToas(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	p := startPotsOn(t, db)
	for caller, id := range map[string]string{"": "d5453f95ee2956b39bcadba6e79d42d2", "6b93e57cc0e14fce95c4496c21086781": "bdd369b238555eafa66a182d5a511e43"} {
		config := gateway.Config{Anonymous: true, Status: http.StatusCreated}
		if caller != "" {
			config.Anonymous, config.Caller = false, userHeader
		}
		var mux gateway.Mux
		ok(t, mux.Operation("POST /orders/{$}", p.add, config))
		url := serve(t, &mux).URL + "/orders/?a=b"
		for _, replayed := range []bool{false, true} {
			equal(t, ask(t, "POST", url, `{"cents":1}`, "User", caller, gateway.KeyHeader, "3f1c8a2e").want(t, 201, "").replayed(), replayed)
		}
		ok(t, db.Collection("tea_pots_inbox").FindOne(t.Context(), bson.M{"_id": id}).Err())
	}
}

func TestAKeyBelongsToOneCallerMethodAndPath(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	ok(t, p.mux.Operation("PUT /pots/{id}", p.add, signedIn()))
	ok(t, p.mux.Handle("/v2/", http.StripPrefix("/v2", &p.mux)))
	for _, r := range [][3]string{{"POST", "/pots/a", "u1"}, {"POST", "/pots/a", "u2"}, {"PUT", "/pots/a", "u1"}, {"POST", "/pots/b", "u1"}, {"POST", "/v2/pots/a", "u1"}} {
		equal(t, ask(t, r[0], p.URL+r[1], `{"cents":1}`, "User", r[2], gateway.KeyHeader, "k").want(t, 200, "").replayed(), false)
	}
	p.wantBalance(t, "a", 4)
}

func TestAKeyDoesNothingOnARouteThatIsNotOnce(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	for _, key := range []string{"k", "k", "two, keys", strings.Repeat("k", 300)} {
		equal(t, post(t, p.URL+"/pots/a/unguarded", key, `{"cents":1}`).want(t, 200, "").replayed(), false)
	}
	p.wantBalance(t, "a", 4)
}

func TestComparedInputs(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	ok(t, p.mux.Operation("POST /strict/{id}", p.add, gateway.Config{Caller: userHeader, CompareInput: true}))
	post(t, p.URL+"/strict/a", "k", `{"cents":5,"label":"x"}`).want(t, 200, "")
	equal(t, post(t, p.URL+"/strict/a", "k", ` {"label": "\u0078", "cents": 5.0}`).want(t, 200, "").replayed(), true)
	post(t, p.URL+"/strict/a", "k", `{"cents":6,"label":"x"}`).want(t, 422, "input-changed")
	p.wantBalance(t, "a", 5)
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	url, good := p.URL+"/pots/a", `{"cents":1}`
	ok(t, p.mux.Operation("/any/{id}", p.add, gateway.Config{Caller: userHeader, MaxBody: 20}))
	chunked := must(http.NewRequest("POST", p.URL+"/any/a", io.MultiReader(strings.NewReader(good+strings.Repeat(" ", 10)))))
	chunked.Header.Set("User", "u1")
	unnamed := ask(t, "POST", url, good, gateway.KeyHeader, "k").want(t, 401, "")
	equal(t, unnamed.header.Get("WWW-Authenticate"), "Bearer")
	for _, a := range []answer{
		unnamed,
		ask(t, "POST", url, good, "User", "u1").want(t, 400, "Idempotency-Key header is missing"),
		post(t, url, `""`, good).want(t, 400, "missing or empty"),
		post(t, url, "k", good, gateway.KeyHeader, "k2").want(t, 400, "more than one key"),
		post(t, url, strings.Repeat("k", 256), good).want(t, 400, "limit is 255"),
		post(t, url, "k", ``).want(t, 400, "cents is required"),
		post(t, url, "k", `{"cents":1.5}`).want(t, 400, "cents"),
		post(t, url, "k", `{"cents":1} {}`).want(t, 400, "JSON"),
		post(t, url, "k", `{"cents":-1}`).want(t, 422, `"code":"INSUFFICIENT_FUNDS"`),
		post(t, url, "k", `{"cents":1,"label":"too long"}`).want(t, 422, `"detail":"label `),
		post(t, url, "k", `{"cents":1000001}`).want(t, 422, `"detail":"the input would leave the entry invalid"`),
		post(t, url, "k", good, "Content-Encoding", "gzip").want(t, 415, "Content-Encoding"),
		post(t, url, "k", good, "If-Match", "tag").want(t, 400, "If-Match"),
		post(t, url, "k", good, "Oncebox-Hops", "-9").want(t, 400, "hops"),
		post(t, p.URL+"/pots/%ff", "k", good).want(t, 400, "UTF-8"),
		post(t, p.URL+"/pots/"+strings.Repeat("a", 1025), "k", good).want(t, 400, "limit is 1024"),
		post(t, p.URL+"/any/a", "k", good+strings.Repeat(" ", 10)).want(t, 413, "20 bytes"),
		do(t, http.DefaultClient, chunked).want(t, 413, "20 bytes"),
		ask(t, "GET", p.URL+"/any/a", good, "User", "u1", gateway.KeyHeader, "k").want(t, 405, ""),
		ask(t, "POST", url+"/unguarded", good, "Sec-Fetch-Site", "cross-site").want(t, 403, "another site"),
		ask(t, "PATCH", url, `{"label":"x"}`).want(t, 404, "not-found"),
	} {
		a.problem(t)
		equal(t, a.header.Get("Retry-After"), "")
	}
	// None of them used up the key. This one comes from an editor that adds a byte order mark, through curl -d.
	post(t, url, "k", "\uFEFF"+good, "Content-Type", "application/x-www-form-urlencoded").want(t, 200, `"balance":1}`)
	ask(t, "PATCH", url, `{"a.b":1}`).want(t, 422, "contain a dot")
	post(t, url, "k2", good, "If-Match", `"2"`).want(t, 412, "stale-version")
	post(t, url, "k2", good, "If-Match", `"1"`).want(t, 200, `"balance":2}`)
}

func TestWebhooksTakeTheirKeyFromElsewhere(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	readsBody := func(r *http.Request) string {
		if strings.Contains(string(must(io.ReadAll(r.Body))), "cents") {
			return "provider"
		}
		return ""
	}
	p.inHandler(func(ctx context.Context, _ *Pot) error { equal(t, gateway.CallerOf(ctx), "provider"); return nil })
	ok(t, p.mux.Operation("POST /header/{id}", p.add, gateway.Config{Caller: readsBody, KeyHeader: "webhook-id"}))
	ok(t, p.mux.Operation("POST /body/{id}", p.add, gateway.Config{Caller: readsBody, KeyField: "event.id"}))
	for _, replayed := range []bool{false, true} {
		equal(t, ask(t, "POST", p.URL+"/header/a", `{"cents":1}`, "Webhook-Id", "e1").want(t, 200, "").replayed(), replayed)
		for _, id := range []string{`"e1"`, "9007199254740992", "9007199254740993"} {
			equal(t, ask(t, "POST", p.URL+"/body/a", `{"cents":1,"event":{"id":`+id+`}}`).want(t, 200, "").replayed(), replayed)
		}
	}
	for _, event := range []string{`{}`, `null`, `5`, `{"id":null}`, `{"id":""}`, `{"id":{}}`, `{"id":true}`} {
		post(t, p.URL+"/body/a", "k", `{"cents":1,"event":`+event+`}`).want(t, 400, "event.id")
	}
	p.wantBalance(t, "a", 4)
}

func TestRoutesThatWouldBeUnsafeAreRefused(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	for part, err := range map[string]error{
		"Config.Anonymous": p.mux.Operation("POST /a/{id}", p.add, gateway.Config{}),
		"not both":         p.mux.Operation("POST /b/{id}", p.add, gateway.Config{Caller: userHeader, Anonymous: true}),
		"200 to 299":       p.mux.Operation("POST /c/{id}", p.add, gateway.Config{Anonymous: true, Status: 404}),
		"has no {id}":      p.mux.Operation("POST /d/{pot}", p.add, signedIn()),
		"conflicts":        p.mux.Operation("POST /pots/{id}", p.add, signedIn()),
		"nil":              p.mux.Operation("POST /e/{id}", p.component.Operation("absent"), signedIn()),
	} {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
	// Behind a router that tells us nothing, no entry is created by mistake.
	post(t, serve(t, must(gateway.Handler(p.add, signedIn()))).URL+"/pots/a", "k", `{"cents":1}`).want(t, 500, "Config.Entry")
	equal(t, p.runs.Load(), 0)
}

func TestEntryAndSelectShapeTheRequest(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	named := serve(t, must(gateway.Handler(p.add, gateway.Config{Anonymous: true, Entry: func(r *http.Request) string { return r.URL.Path[1:] }})))
	post(t, named.URL+"/a", "k", `{"cents":3}`).want(t, 200, `"id":"a"`)
	ok(t, p.mux.Operation("GET /find", p.observe, gateway.Config{Select: func(r *http.Request, request *operation.Request) error {
		if request.Entry = r.URL.Query().Get("pot"); request.Entry == "" {
			return errors.New("name a pot")
		}
		return nil
	}}))
	ask(t, "GET", p.URL+"/find?pot=a", "").want(t, 200, `"balance":3`)
	ask(t, "GET", p.URL+"/find", "").want(t, 400, "name a pot")
}
