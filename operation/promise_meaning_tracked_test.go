package operation_test

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

// changeTracked is changeEntity for a tracked document.
func changeTracked[T any](t *testing.T, members string, edit func(*T), with ...inbox.TrackOption) outcome {
	t.Helper()
	db := oncetest.Database(t)
	insert(t, db, "things", `{"_id":"a",`+members+`}`)
	box := must(inbox.Open(t.Context(), db.Collection("things"), inbox.Config{}))
	defer func() { ok(t, box.Close(context.Background())) }()
	things := must(inbox.Track[T](t.Context(), box, db.Collection("things"), with...))
	o := outcome{T: t, before: stored(t, db, "things", "a")}
	_, o.err = inbox.Once(t.Context(), box, "run", chain.New(), func(ctx context.Context) (bool, error) {
		thing, err := things.Get(ctx, "a")
		if err == nil {
			edit(thing)
		}
		return true, err
	})
	o.after = stored(t, db, "things", "a")
	return o
}

// decimalsAsText is a registry that reads a decimal from a Decimal128, and writes it as a string.
func decimalsAsText() *bson.Registry {
	registry, kind := bson.NewRegistry(), reflect.TypeFor[decimal.Decimal]()
	registry.RegisterTypeEncoder(kind, bson.ValueEncoderFunc(func(_ bson.EncodeContext, w bson.ValueWriter, v reflect.Value) error {
		return w.WriteString(v.Interface().(decimal.Decimal).String())
	}))
	registry.RegisterTypeDecoder(kind, bson.ValueDecoderFunc(func(_ bson.DecodeContext, r bson.ValueReader, v reflect.Value) error {
		read, err := r.ReadDecimal128()
		v.Set(reflect.ValueOf(decimal.RequireFromString(read.String())))
		return err
	}))
	return registry
}

func testTrackedDocumentsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	changeTracked(t, `"price":{"$numberDecimal":"10.10"}`, func(e *struct{ Price decimal.Decimal }) {
		e.Price = e.Price.Add(decimal.RequireFromString("0.20"))
	}, inbox.WithEncoding(decimalsAsText(), nil)).stores(`"price":{"$numberDecimal":"10.3"}`)
	changeTracked(t, `"seats":5.0,"sold":1,"due":"2024-03-01T23:30:00-05:00","rates":{"a":1.0,"b":2.0}`, func(e *struct {
		Seats int
		Sold  int64
		Due   time.Time
		Rates map[string]int
	}) {
		e.Seats, e.Sold, e.Rates["c"] = 4, 2, 3
	}).stores(`"seats":4.0,"sold":2,"due":"2024-03-01T23:30:00-05:00","rates":{"a":1.0,"b":2.0,"c":3.0}`)
	changeTracked(t, `"small":{"$numberLong":"5000000000"},"loose":7`, func(e *struct {
		Small int64 `bson:",minsize"`
		Loose any
	}) {
		e.Small, e.Loose = 3, 8.0
	}).stores(`"small":{"$numberLong":"3"},"loose":8`)
	changeTracked(t, `"team":[`+oid1+`,`+oid2+`]`, func(e *struct {
		Lead string
		Team []string
	}) {
		e.Lead, e.Team = e.Team[0], e.Team[1:]
	}, inbox.WithEncoding(nil, &options.BSONOptions{ObjectIDAsHexString: true})).stores(`"lead":` + oid1 + `,"team":[` + oid2 + `]`)

	// The driver reads a name in any case into an untagged field, but would write it in lower case.
	o := changeTracked(t, `"balanceCents":100`, func(e *struct{ BalanceCents int }) { e.BalanceCents += 5 })
	o.stores(`"balanceCents":105`)
	equal(t, "a second field", relaxed(o.after.Lookup("balancecents")), "absent")
	type snake struct {
		BalanceCents int `json:"balance_cents"`
	}
	// A registry remembers the tags by which it first read a struct, so json tags need one of their own.
	add, jsonTags := func(e *snake) { e.BalanceCents += 5 }, inbox.WithEncoding(bson.NewRegistry(), &options.BSONOptions{UseJSONStructTags: true})
	changeTracked(t, `"balance_cents":100`, add).failsNaming(`field "balance_cents"`, "`bson:\"balance_cents\"`")
	changeTracked(t, `"balance_cents":100`, add, jsonTags).stores(`"balance_cents":105`)
	changeTracked(t, `"balancecents":100`, add, jsonTags).failsNaming(`field "balancecents"`)
	changeTracked(t, `"balancecents":100,"balanceCents":5`, add).failsNaming(`field "balanceCents"`, "also stored")
	changeTracked(t, `"author":"x"`, func(e *audited) { e.Author += "y" }).failsNaming(`field "author"`, ",inline")
	changeTracked(t, `"audit":{"author":"x"}`, func(e *audited) { e.Author += "y" }).stores(`"audit":{"author":"xy"}`)

	const yen = `{"id":"h1","cents":5,"currency":"JPY"}`
	changeTracked(t, `"pending":[`+yen+`]`, func(e *holds) { e.Pending, e.Settled = e.Pending[1:], e.Pending }).stores(`"pending":[],"settled":[` + yen + `]`)
	changeTracked(t, twoLines, func(e *cart) { e.Lines[1] = cartLine{"kettle", 1} }).failsNaming(`field "lines.1.discount"`)
	changeTracked(t, twoLines, func(e *cart) { e.Lines = slices.Delete(e.Lines, 0, 1); e.Lines[0].Qty++ }).
		stores(`"lines":[{"sku":"cup","qty":2,"discount":90,"_id":` + oid2 + `}]`)

	// Each of the fixes that the error names.
	type keyed struct {
		ID  bson.ObjectID `bson:"_id,omitempty"`
		SKU string
	}
	type open struct {
		SKU  string
		Rest map[string]any `bson:",inline"`
	}
	const replaced = `"lines":[{"sku":"tea","qty":1,"_id":` + oid1 + `},{"sku":"kettle"}]`
	changeTracked(t, twoLines, func(e *struct{ Lines []keyed }) { e.Lines[1] = keyed{SKU: "kettle"} }).stores(replaced)
	changeTracked(t, twoLines, func(e *struct{ Lines []open }) { e.Lines[1] = open{SKU: "kettle"} }).stores(replaced)
	changeEntity(t, twoLines, func(e *struct{ Lines []keyed }) { e.Lines[1] = keyed{SKU: "kettle"} }).stores(replaced)
	changeEntity(t, twoLines, func(e *struct{ Lines []open }) { e.Lines[1] = open{SKU: "kettle"} }).stores(replaced)
}
