package gateway_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func TestIfMatchIsAListOfEntityTags(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	url, cent := p.URL+"/pots/a", `{"cents":1}`
	post(t, url, "create", cent).want(t, 200, "")
	for _, stale := range []string{`"2", "3"`, `W/"1"`, `"01"`, `"a,b"`, `""`, `"99999999999999999999"`} {
		post(t, url, "k", cent, "If-Match", stale).want(t, 412, "stale-version")
	}
	var many []string
	for version := range gateway.MaxVersions + 1 {
		many = append(many, fmt.Sprintf(`"%d"`, version+1))
	}
	for _, malformed := range []string{`"1" "2"`, `"1`, `*, "1"`, `w/"1"`, strings.Join(many, ",")} {
		post(t, url, "k", cent, "If-Match", malformed).want(t, 400, "If-Match")
	}
	post(t, url, "1", cent, "If-Match", `"7", "1"`).want(t, 200, `"balance":2}`)
	post(t, url, "2", cent, "If-Match", `"1",, W/"9", "x", "2"`).want(t, 200, `"balance":3}`)
	post(t, url, "3", cent, "If-Match", `"1"`, "If-Match", `"3"`).want(t, 200, `"balance":4}`)
	equal(t, post(t, url, "1", cent, "If-Match", `"7", "1"`).want(t, 200, `"balance":2}`).replayed(), true)
	equal(t, post(t, url, `"1";attempt=2`, cent).replayed(), true)
	p.wantBalance(t, "a", 4)
}

func TestAKeyFieldIsReadFromAForm(t *testing.T) {
	t.Parallel()
	db, config := oncetest.Database(t), gateway.Config{Anonymous: true, KeyField: "MessageSid"}
	box := must(inbox.Open(t.Context(), db.Collection("texts"), inbox.Config{}))
	t.Cleanup(func() { ok(t, box.Close(context.Background())) })
	existing := must(gateway.Middleware(box, config))(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.FormValue("Body"))
	}))
	c := operation.NewComponent(db, must(manifest.Parse([]byte("name: texts\nentity: {}\noperations:\n  note: {once: true}"))), operation.Config{})
	note := operation.Transition(c, "note", func(_ context.Context, _ *struct{}, in struct{ Body string }) (string, error) { return in.Body, nil })
	ok(t, c.Start(t.Context()))
	t.Cleanup(func() { ok(t, c.Stop(context.Background())) })
	var mux gateway.Mux
	ok(t, mux.Handle("POST /existing", existing))
	ok(t, mux.Operation("POST /operation", note, config))
	server := serve(t, &mux)

	for _, path := range []string{"/existing", "/operation"} {
		send := func(body string) answer {
			return ask(t, "POST", server.URL+path, body, "Content-Type", "application/x-www-form-urlencoded; charset=utf-8")
		}
		equal(t, send("Body=caf%C3%A9+ok&MessageSid=SM1").want(t, 200, "café ok").replayed(), false)
		equal(t, send("MessageSid=SM1&Body=other").want(t, 200, "café ok").replayed(), true)
		equal(t, send(`{"MessageSid":"SM1"}`).want(t, 200, "café ok").replayed(), true)
		equal(t, send("MessageSid=SM2&Body=other").want(t, 200, "other").replayed(), false)
		send("Body=a").want(t, 400, "missing")
		send("MessageSid=SM3&MessageSid=SM4").want(t, 400, "more than once")
		send("MessageSid=%zz").want(t, 400, "well-formed form")
	}
	ask(t, "POST", server.URL+"/operation", "MessageSid=SM5&Body=%E9", "Content-Type", "application/x-www-form-urlencoded").want(t, 400, "UTF-8")
}
