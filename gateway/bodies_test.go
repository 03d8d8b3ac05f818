package gateway_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/outbox/receiver"
)

func TestABodyFaresAlikeOverHTTPAndAsAMessage(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	c := operation.NewComponent(db, must(manifest.Parse([]byte(`
name: notes
entity: {}
operations:
  free: {once: true}
  checked: {once: true, input: {type: object}}
receivers: {a.b.free: free, a.b.checked: checked}`))), operation.Config{})
	keep := func(_ context.Context, note *map[string]any, in map[string]any) (map[string]any, error) {
		(*note)["body"] = in
		if top, ok := in["top"].(string); ok {
			(*note)[top] = 1
		}
		return map[string]any{"echo": map[string]any{"of": in}}, nil
	}
	var mux gateway.Mux
	for _, name := range []string{"free", "checked"} {
		ok(t, mux.Operation("POST /"+name, operation.Transition(c, name, keep), signedIn()))
	}
	set := must(receiver.New(c, receiver.Config{}))
	ok(t, c.Start(t.Context()))
	t.Cleanup(func() { ok(t, c.Stop(context.Background())) })
	notes := admin.Of(t, db).Collection("default_notes")
	must(notes.Indexes().CreateOne(t.Context(), mongo.IndexModel{Keys: bson.D{{Key: "body.x", Value: 1}, {Key: "body.y", Value: 1}}}))
	server := serve(t, &mux)

	nested := func(levels int) string { return strings.Repeat(`{"a":`, levels) + "1" + strings.Repeat("}", levels) }
	for body, cause := range map[string]string{
		"\uFEFF{\"a\":1}": "", " {}\r\n": "", "": "", nested(88): "",
		`{"a":1e300,"b":123456789012345678901234567890123456789,"c":"\u0000\ud800","$d":{"$ref":1,"e.f":{"_id":[]}}}`: "",

		`{"a":1} {}`: "JSON", `{"a":NaN}`: "JSON", "\xff\xfe{\x00}\x00": "input", `{"a\u0000":1}`: "NUL", `{"a":[{"\u0000":1}]}`: "NUL",
		nested(89): "levels", nested(95): "levels", nested(200): "levels", `{"top":"$set"}`: "start with $",
	} {
		for _, name := range []string{"free", "checked"} {
			a := post(t, server.URL+"/"+name, string(chain.New()), body)
			err := set.Deliver(t.Context(), outbox.Event{ID: string(chain.New()), Label: "a.b." + name, Payload: []byte(body)})
			accepted := a.status == 200 && err == nil
			refused := a.status/100 == 4 && strings.Contains(a.body, cause) && errors.Is(err, outbox.ErrRejected) && strings.Contains(err.Error(), cause)
			if cause == "" && !accepted || cause != "" && !refused {
				t.Errorf("%s, %.40q: HTTP gave %d %.200s, and the receiver %v", name, body, a.status, a.body, err)
			}
		}
	}
	// A compound index cannot take two lists.
	post(t, server.URL+"/free", "lists", `{"x":[1,2],"y":[1,2]}`).want(t, 422, "indexes")
}

func TestARefusalCarriesItsCause(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	client := must(gateway.NewClient[Add, Pot](gateway.Remote{Name: "tea.pots.add", URL: p.URL + "/pots/{id}", Header: map[string][]string{"User": {"u1"}}}))
	type shortfall struct {
		Cents int64 `json:"cents"`
	}
	for want, cause := range map[string]any{`{"cents":9007199254740993}`: shortfall{1<<53 + 1}, `"closed"`: errors.New("closed"), `null`: func() {}} {
		p.inHandler(func(context.Context, *Pot) error { return operation.RefuseBecause("INSUFFICIENT_FUNDS", cause) })
		_, err := p.add.Call(t.Context(), operation.Request{ID: chain.New(), Entry: "a"}, Add{Cents: 1})
		local, _ := errors.AsType[*operation.Refusal](err)
		equal(t, fmt.Sprint(local.Cause), fmt.Sprint(cause))
		equal(t, strings.HasSuffix(err.Error(), "refused: INSUFFICIENT_FUNDS"), true)

		_, err = client.Call(t.Context(), operation.Request{ID: chain.New(), Entry: "a"}, Add{Cents: 1})
		equal(t, errors.Is(err, operation.Refuse("INSUFFICIENT_FUNDS")), true)
		remote, _ := errors.AsType[*operation.Refusal](err)
		equal(t, string(must(json.Marshal(remote.Cause))), want)
	}
	p.inHandler(func(context.Context, *Pot) error { return operation.RefuseBecause("INSUFFICIENT_FUNDS", shortfall{5}) })
	post(t, p.URL+"/pots/a", "k", `{"cents":1}`).want(t, 422, `"code":"INSUFFICIENT_FUNDS","cause":{"cents":5}`)
}
