package operation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

const anyManifest = `
namespace: tea
name: pots
entity: {associated: true, properties: {}}
operations:
  run: {once: true}
`

func TestPromiseIdentical(t *testing.T) {
	t.Parallel()
	type Reply struct {
		Huge    *big.Int        `json:"huge"`
		Address netip.Addr      `json:"address"`
		At      time.Time       `json:"at"`
		Most    uint64          `json:"most"`
		Raw     json.RawMessage `json:"raw"`
		Loose   any             `json:"loose"`
		None    []string        `json:"none"`
		Empty   []string        `json:"empty"`
	}
	at := time.Date(2027, 1, 2, 3, 4, 5, 678_901_234, time.FixedZone("east", 3600))
	sent := Reply{
		Huge: new(big.Int).Lsh(big.NewInt(1), 300), Address: netip.MustParseAddr("2001:db8::1"), At: at, Most: math.MaxUint64,
		Raw: json.RawMessage(`{"$oid":1.50}`), Loose: map[string]any{"list": []any{1, "two"}}, Empty: []string{},
	}
	db, request := oncetest.Database(t), on("a")
	var replies []Reply
	for range 2 {
		c := component(t, db, anyManifest)
		run := operation.Transition(c, "run", func(context.Context, *struct{}, struct{}) (Reply, error) { return sent, nil })
		start(t, c)
		replies = append(replies, must(run.Call(t.Context(), request, struct{}{})))
	}
	sent.At = at.Truncate(time.Millisecond).UTC()
	if !reflect.DeepEqual(replies[0], replies[1]) || !reflect.DeepEqual(replies[0], sent) {
		t.Fatalf("sent %+v\nfirst %+v\nreplay %+v", sent, replies[0], replies[1])
	}

	type secretive struct{ cents int }
	c := component(t, db, anyManifest)
	operation.Transition(c, "run", func(context.Context, *struct{}, struct{}) (secretive, error) { return secretive{5}, nil })
	mentions(t, c.Start(t.Context()), `"run"`, "cents", "unexported")
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("error %v does not mention %s", err, word)
		}
	}
}

func TestPromiseNothingElseIsLost(t *testing.T) {
	t.Parallel()
	type Line struct {
		SKU string `json:"sku"`
		Qty int    `json:"qty"`
	}
	type Owner struct {
		Name string `json:"name"`
	}
	type Order struct {
		Owner  Owner           `json:"owner"`
		Lines  []Line          `json:"lines"`
		Parked map[string]Line `json:"parked"`
		Total  int             `json:"total"`
		Note   string          `json:"note"`
	}
	db := oncetest.Database(t)
	insert(t, db, "tea_pots", `{"_id":"a","VERSION":3.0,"total":7.0,"legacy":{"$numberDecimal":"1.10"},"REGION":2,
		"owner":{"name":"x","phone":{"home":1}},"parked":{"p":{"sku":"p","qty":1,"why":"late"}},
		"lines":[{"sku":"a","qty":1,"gift":"A"},{"sku":"b","qty":1,"gift":"B"},{"sku":"c","qty":1,"gift":"C"}]}`)
	c := component(t, db, anyManifest)
	run := operation.Transition(c, "run", func(_ context.Context, order *Order, _ struct{}) (struct{}, error) {
		order.Owner.Name = "y"
		order.Lines[2].Qty++
		slices.Reverse(order.Lines)
		order.Lines = append([]Line{{SKU: "new", Qty: 1}}, order.Lines[:2]...)
		order.Parked["p"] = Line{SKU: "p", Qty: 9}
		return struct{}{}, nil
	})
	type ownerChange struct {
		Owner *Owner `json:"owner"`
	}
	assign := operation.Default[ownerChange, Order](c, "assign")
	start(t, c)
	must(run.Call(t.Context(), on("a"), struct{}{}))
	must(assign.Call(t.Context(), on("a"), ownerChange{&Owner{"z"}}))

	doc := stored(t, db, "tea_pots", "a")
	for field, want := range map[string]string{
		"legacy": `{"$numberDecimal":"1.10"}`, "total": `7.0`, "REGION": `2`, "VERSION": `5`, "note": `absent`,
		"owner":  `{"name":"z","phone":{"home":1}}`,
		"parked": `{"p":{"sku":"p","qty":9,"why":"late"}}`,
		"lines":  `[{"sku":"new","qty":1},{"sku":"c","qty":2,"gift":"C"},{"sku":"b","qty":1,"gift":"B"}]`,
	} {
		equal(t, field, relaxed(doc.Lookup(field)), want)
	}
}

func relaxed(value bson.RawValue) string {
	if value.Type == 0 {
		return "absent"
	}
	text := string(must(bson.MarshalExtJSON(bson.D{{Key: "v", Value: value}}, false, false)))
	return strings.TrimSuffix(strings.TrimPrefix(text, `{"v":`), "}")
}

func TestHostileNamesAreDataOrAnError(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	c := component(t, db, anyManifest)
	run := operation.Transition(c, "run", func(_ context.Context, entity *map[string]any, in map[string]any) (map[string]any, error) {
		for name, value := range in {
			(*entity)[name] = value
		}
		return in, nil
	})
	start(t, c)
	nested := map[string]any{"ok": map[string]any{"$inc": "$x", "a.b": "\x00\xff", "": 1}}
	for i, key := range []string{"$ne", "a.b", "a\x00b", `{"$gt":""}`, "$$ROOT", "é😀"} {
		request := operation.Request{ID: chain.ID(key), Entry: key}
		for range 2 {
			equal(t, "reply", fmt.Sprint(must(run.Call(t.Context(), request, nested))), fmt.Sprint(nested))
		}
		must(run.Call(t.Context(), on(key), map[string]any{"ok": map[string]any{"$set": i}}))
		equal(t, "version", stored(t, db, "tea_pots", key).Lookup("VERSION").AsInt64(), 2)
	}
	for _, name := range []string{"$inc", "a.b", "", "a\x00b"} {
		_, err := run.Call(t.Context(), on("$ne"), map[string]any{name: 1})
		is(t, err, operation.ErrInvalidEntity)
	}
	for _, key := range []string{"\xff", strings.Repeat("k", 1025)} {
		_, err := run.Call(t.Context(), on(key), nested)
		is(t, err, operation.ErrInvalid)
		_, err = run.Call(t.Context(), operation.Request{ID: chain.ID(key), Entry: "a"}, nested)
		is(t, err, operation.ErrInvalid)
	}
}
