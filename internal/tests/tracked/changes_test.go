package tracked_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/testkit/admin"
)

// Cart knows only some of the fields that other programs store.
type Cart struct {
	ID      string `bson:"_id"`
	Total   int64  `bson:"total"`
	Count   int64  `bson:"count"`
	Note    string `bson:"note"`
	Address struct {
		City string `bson:"city"`
		Zip  string `bson:"zip,omitempty"`
	} `bson:"address"`
	Lines  []Line          `bson:"lines"`
	ByName map[string]Line `bson:"byName"`
}

type Line struct {
	SKU      string `bson:"sku"`
	Quantity int32  `bson:"quantity"`
}

func TestOnlyWhatChangedIsWritten(t *testing.T) {
	t.Parallel()
	const (
		tea  = `{"sku": "tea", "quantity": 1, "tax": 7}`
		pot  = `{"sku": "pot", "quantity": 1, "tax": 19}`
		both = `"lines": [` + tea + `, ` + pot + `]`
		five = `"total": {"$numberLong": "5"}`
		// MongoDB gives these a meaning of their own in a filter or an update, or does not compare them as Go does.
		odd = `"nan": {"$numberDouble": "NaN"}, "pattern": {"$regularExpression": {"pattern": "^x", "options": ""}}, "path": "$total",
			"a.b": 1, "query": {"$gt": 1}, "link": {"$ref": "users", "$id": 1}, "old": {"$undefined": true}, "empty": [[], {}]`
	)
	setTotal := func(c *Cart) { c.Total = 5 }
	s := newShop(t)
	carts := track[Cart](s, s.plain)
	for name, c := range map[string]struct {
		before string
		change func(*Cart)
		after  string
	}{
		"unknown fields stay, absent ones stay absent": {`"__v": 0, "extra": {"x": [1]}`, setTotal, `"__v": 0, "extra": {"x": [1]}, ` + five},
		"other numbers keep their types":               {`"count": 2.0, "lines": [{"quantity": 1.0}]`, setTotal, `"count": 2.0, "lines": [{"quantity": 1.0}], ` + five},
		"nulls stay":                                   {`"note": null, "address": null`, setTotal, `"note": null, "address": null, ` + five},
		"odd values stay":                              {odd, setTotal, odd + ", " + five},
		"a nested field": {`"address": {"city": "Rome", "floor": 2}`, func(c *Cart) { c.Address.City = "Oslo" },
			`"address": {"city": "Oslo", "floor": 2}`},
		"a nested field that falls empty": {`"address": {"zip": "1", "floor": 2}`, func(c *Cart) { c.Address.Zip = "" }, `"address": {"floor": 2}`},
		"a field of a null":               {`"address": null`, func(c *Cart) { c.Address.City = "Oslo" }, `"address": {"city": "Oslo"}`},
		"a field of an absent document":   {`"__v": 0`, func(c *Cart) { c.Address.City = "Oslo" }, `"__v": 0, "address": {"city": "Oslo"}`},
		"an element is edited": {both, func(c *Cart) { c.Lines[1].Quantity = 2 },
			`"lines": [` + tea + `, {"sku": "pot", "quantity": 2, "tax": 19}]`},
		"an element is added": {both, func(c *Cart) { c.Lines = slices.Insert(c.Lines, 0, Line{"cup", 3}) },
			`"lines": [{"sku": "cup", "quantity": 3}, ` + tea + `, ` + pot + `]`},
		"an element is removed":  {both, func(c *Cart) { c.Lines = c.Lines[1:] }, `"lines": [` + pot + `]`},
		"elements change places": {both, func(c *Cart) { slices.Reverse(c.Lines) }, `"lines": [` + pot + `, ` + tea + `]`},
		"a map's value is edited": {`"byName": {"a.b": ` + tea + `, "c": ` + pot + `}`, func(c *Cart) { c.ByName["a.b"] = Line{"tea", 2} },
			`"byName": {"a.b": {"sku": "tea", "quantity": 2, "tax": 7}, "c": ` + pot + `}`},
		"a map's key is removed": {`"byName": {"a": ` + tea + `, "c": ` + pot + `}`, func(c *Cart) { delete(c.ByName, "a") }, `"byName": {"c": ` + pot + `}`},
	} {
		t.Run(name, func(t *testing.T) {
			document := func(fields string) bson.Raw { return parse(t, fmt.Sprintf(`{"_id": %q, %s}`, name, fields)) }
			insert(t, s.plain, document(c.before))
			require.NoError(t, s.try(func(ctx context.Context) error { c.change(must(carts.Get(ctx, name))); return nil }))
			sameDocument(t, document(c.after), read[bson.Raw](t, s.plain, name))
		})
	}
}

// Go visits a map's keys in a new order each time, which must not be taken for a change.
func TestADocumentThatWasOnlyReadIsNotWritten(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	stored := Cart{ID: "read", ByName: map[string]Line{}}
	for _, name := range names("line", 20) {
		stored.ByName[name] = Line{SKU: name}
	}
	insert(t, s.plain, stored, Cart{ID: "written", ByName: stored.ByName})
	carts, changes := track[Cart](s, s.plain), watch(t, admin.Of(t, s.db).Collection(s.plain.Name()))
	const calls = 5
	for range calls {
		s.commit(func(ctx context.Context) {
			must(carts.Get(ctx, "read"))
			must(carts.Get(ctx, "written")).Total++
		})
	}
	all := changes()
	require.Len(t, all, calls)
	for _, change := range all {
		require.Equal(t, "written", change.DocumentKey["_id"])
		require.Equal(t, []string{"total"}, change.fields())
	}
}

// The state that one call hands to the next in memory must be the one that MongoDB will hold.
func TestABusyDocumentKeepsWhatEachTypeDoesNotKnow(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	insert(t, s.plain, parse(t, `{"_id": "hot", "__v": 3, "lines": [{"sku": "tea", "quantity": 0, "tax": 7}]}`))
	carts := track[Cart](s, s.plain)
	allSucceed(t, together(100, func(i int) error {
		return s.try(func(ctx context.Context) error {
			if i%2 == 0 {
				return s.deposit(ctx, "hot", 1)
			}
			must(carts.Get(ctx, "hot")).Lines[0].Quantity++
			return nil
		})
	}))
	sameDocument(t, parse(t, `{"_id": "hot", "__v": 3, "balance": {"$numberLong": "50"}, "lines": [{"sku": "tea", "quantity": 50, "tax": 7}]}`),
		read[bson.Raw](t, s.plain, "hot"))
}

func TestBytesChangedInPlaceBelongToTheirCall(t *testing.T) {
	t.Parallel()
	type Blob struct {
		ID    string `bson:"_id"`
		Bytes []byte
	}
	s := newShop(t)
	insert(t, s.plain, Blob{"a", []byte{0}})
	blobs := track[Blob](s, s.plain)
	errs := together(100, func(i int) error {
		return s.try(func(ctx context.Context) error {
			if must(blobs.Get(ctx, "a")).Bytes[0]++; i%2 == 0 {
				return errRefused
			}
			return nil
		})
	})
	require.Equal(t, 50, succeeded(t, errs, errRefused))
	require.Equal(t, []byte{50}, read[Blob](t, s.plain, "a").Bytes)
}

func TestADocumentThatDoesNotFitItsTypeIsAnError(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	for id, balance := range map[string]any{"text": "ten", "fraction": 1.5} {
		insert(t, s.plain, bson.M{"_id": id, "balance": balance})
		require.ErrorContains(t, s.try(func(ctx context.Context) error { return s.deposit(ctx, id, 1) }), "balance")
		require.Equal(t, balance, read[bson.M](t, s.plain, id)["balance"])
	}
}
