package gateway_test

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/oncetest"
)

func TestOptionsSaysWhatEachMethodTakes(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	ok(t, p.mux.Handle("DELETE /pots/{id}", guard(t, oncetest.Database(t), signedIn())(http.NotFoundHandler())))
	a := ask(t, "OPTIONS", p.URL+"/pots/a", "").want(t, 200, "")
	equal(t, a.header.Get("Allow"), "DELETE, GET, HEAD, OPTIONS, PATCH, POST")
	var methods map[string]struct {
		Once   bool
		Errors []string
		Input  struct{ Required []string }
	}
	ok(t, json.Unmarshal([]byte(a.body), &methods))
	equal(t, len(methods), 4)
	for method, once := range map[string]bool{"POST": true, "DELETE": true, "GET": false, "PATCH": false} {
		equal(t, methods[method].Once, once)
	}
	equal(t, methods["POST"].Errors[0]+" "+methods["POST"].Input.Required[0], "INSUFFICIENT_FUNDS cents")

	ask(t, "OPTIONS", serve(t, must(gateway.Handler(p.add, signedIn()))).URL, "").want(t, 200, `"once":true`)
	ask(t, "PUT", p.URL+"/pots/a/retried", "").want(t, 405, "OPTIONS, POST").problem(t)
	ask(t, "OPTIONS", p.URL+"/nowhere", "").want(t, 404, "").problem(t)
	equal(t, p.runs.Load(), 0)
}

func TestTheDiscoveryPageMarksOnceRoutesAndKeepsTextAsText(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	ok(t, p.mux.Handle("GET /{$}", p.mux.Discovery("<Pots>")))
	page := ask(t, "GET", p.URL, "").want(t, 200, "<h1>&lt;Pots&gt;</h1>").want(t, 200, "Adds &lt;b&gt;cents")
	page.want(t, 200, `<code>/pots/{id}/retried</code> <span class="once">`).want(t, 200, `<code>/pots/{id}/unguarded</code></h2>`)
	equal(t, strings.Count(page.body, "<section>"), 6)
}
