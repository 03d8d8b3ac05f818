package tracked_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

// sameDocument compares fields and their BSON types, in any order.
func sameDocument(t *testing.T, want, got bson.Raw) {
	t.Helper()
	asJSON := func(document bson.Raw) string {
		text, err := bson.MarshalExtJSON(document, true, false)
		require.NoError(t, err)
		return string(text)
	}
	require.JSONEq(t, asJSON(want), asJSON(got))
}

// sameAsDriver stores a value with the key "a", reads it and changes it, both as a tracked document and with the driver.
// The two must agree after each step.
func sameAsDriver[T any](t *testing.T, db *mongo.Database, first, second T, opts ...options.Lister[options.CollectionOptions]) {
	t.Helper()
	s := openShop(t, db, inbox.Config{})
	byDriver, plain := db.Collection("driver", opts...), db.Collection("tracked", opts...)
	tracked := track[T](s, plain)
	agree := func() {
		t.Helper()
		sameDocument(t, read[bson.Raw](t, byDriver, "a"), read[bson.Raw](t, plain, "a"))
		want := read[T](t, byDriver, "a")
		s.commit(func(ctx context.Context) {
			inside.Equal(want, *must(tracked.Peek(ctx, "a")))
			inside.Equal(want, *must(tracked.Get(ctx, "a")))
		})
	}
	insert(t, byDriver, &first)
	s.commit(func(ctx context.Context) { inside.NoError(tracked.Insert(ctx, new(first))) })
	agree()
	for _, next := range []T{second, first} {
		require.NoError(t, errorOf(byDriver.ReplaceOne(t.Context(), byID("a"), &next)))
		s.commit(func(ctx context.Context) { *must(tracked.Get(ctx, "a")) = next })
		agree()
	}
}

// Euros is stored as text, through marshalers of its own.
type Euros struct{ cents int64 }

func (e Euros) MarshalBSONValue() (byte, []byte, error) {
	kind, data, err := bson.MarshalValue(fmt.Sprintf("%d cents", e.cents))
	return byte(kind), data, err
}

func (e *Euros) UnmarshalBSONValue(kind byte, data []byte) error {
	text, _ := bson.RawValue{Type: bson.Type(kind), Value: data}.StringValueOK()
	return errorOf(fmt.Sscanf(text, "%d cents", &e.cents))
}

// Sealed has only unexported fields, and marshals itself as a whole document.
type Sealed struct{ id, secret string }

func (s *Sealed) MarshalBSON() ([]byte, error) {
	return bson.Marshal(bson.D{{Key: "_id", Value: s.id}, {Key: "sealed", Value: s.secret}})
}

func (s *Sealed) UnmarshalBSON(data []byte) error {
	s.id, s.secret = bson.Raw(data).Lookup("_id").StringValue(), bson.Raw(data).Lookup("sealed").StringValue()
	return nil
}

func TestAValueMeansWhatItDoesToTheDriver(t *testing.T) {
	t.Parallel()
	type (
		Audit struct{ By string }
		Tags  struct {
			ID       string `bson:"_id"`
			Renamed  int    `bson:"other_name"`
			Untagged int64
			JSONOnly string `json:"json_only"`
			Skipped  string `bson:"-"`
			Small    int64  `bson:"small,minsize"`
			Audit           // nested, since it is not inline
			hidden   int
		}
		Inline struct {
			ID    string `bson:"_id"`
			Audit `bson:",inline"`
			Rest  map[string]any `bson:",inline"`
		}
		Optional struct {
			ID      string         `bson:"_id"`
			Number  int            `bson:"number,omitempty"`
			Pointer *Audit         `bson:"pointer,omitempty"`
			List    []int          `bson:"list,omitempty"`
			Time    time.Time      `bson:"time,omitempty"`
			Null    *Audit         `bson:"null"`
			NilList []int          `bson:"nilList"`
			NilMap  map[string]int `bson:"nilMap"`
		}
		Values struct {
			ID      string `bson:"_id"`
			Price   Euros
			Prices  []Euros
			Bytes   []byte
			Decimal bson.Decimal128
			Any     any
			Raw     bson.Raw
			Grid    [][]int
		}
		Maps struct {
			ID     string `bson:"_id"`
			ByName map[string]Audit
			ByInt  map[int]string
		}
	)
	t.Run("tags", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t), Tags{"a", 1, 2, "x", "y", 3, Audit{"ann"}, 4}, Tags{"a", 5, 6, "z", "w", 8, Audit{"bob"}, 7})
	})
	t.Run("inline", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t), Inline{"a", Audit{"ann"}, bson.M{"x": 1, "y": 2}}, Inline{"a", Audit{"bob"}, bson.M{"y": "two", "z": 3}})
	})
	t.Run("omitempty and nil", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t), Optional{ID: "a"},
			Optional{"a", 1, &Audit{"ann"}, []int{1}, time.Unix(1e9, 0), &Audit{"bob"}, []int{}, map[string]int{"x": 1}})
	})
	t.Run("marshalers and BSON types", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t),
			Values{"a", Euros{1}, []Euros{{2}, {3}}, []byte{1}, decimal(t, "1.0"), int32(7), parse(t, `{"x": 1}`), [][]int{{1, 2}, {3}}},
			Values{"a", Euros{4}, []Euros{{3}}, []byte{2}, decimal(t, "1.00"), "seven", parse(t, `{"y": [1]}`), [][]int{{1}, {3, 4}, {}}})
	})
	t.Run("a document that marshals itself", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t), Sealed{"a", "one"}, Sealed{"a", "two"})
	})
	t.Run("maps", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t),
			Maps{"a", map[string]Audit{"kept": {"x"}, "gone": {"y"}}, map[int]string{0: "x", 1: "y"}},
			Maps{"a", map[string]Audit{"kept": {"z"}, "new": {"y"}}, map[int]string{1: "z", 5: "w"}})
	})
	t.Run("map keys that look like paths and operators", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t),
			Maps{ID: "a", ByName: map[string]Audit{"ann@example.com": {"x"}, "$5": {"$by"}, "": {"x"}, "$[]": {"x"}}},
			Maps{ID: "a", ByName: map[string]Audit{"ann@example.com": {"y"}, "$5": {"$$ROOT"}, "": {"y"}, "b.c": {"x"}}})
	})
	t.Run("a map as the document", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t), bson.M{"_id": "a", "x": 1, "y": bson.M{"z": 1}, "v1.0": 1}, bson.M{"_id": "a", "y": bson.A{1}, "v1.0": 2})
	})
	t.Run("an ordered document", func(t *testing.T) {
		sameAsDriver(t, oncetest.Database(t), bson.D{{Key: "_id", Value: "a"}, {Key: "x", Value: 1}}, bson.D{{Key: "y", Value: 2}, {Key: "_id", Value: "a"}})
	})
}
