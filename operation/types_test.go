package operation_test

import (
	"context"
	"fmt"
	"math/big"
	"reflect"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

const typesManifest = `
name: things
entity:
  properties:
    balance: {type: number}
    nick: {type: string}
    limits:
      type: object
      properties: {dailyMax: {type: integer}, left: {type: integer}}
      required: [left]
  required: [balance]
  blank: {balance: 0}
operations:
  run: {once: true}
`

// transitOnce makes one call twice to the entity given, or to a new one, and returns the reply and what is then stored.
func transitOnce[E, Out any](t *testing.T, entity string, handler func(*E) Out) (Out, bson.Raw) {
	t.Helper()
	db, request := oncetest.Database(t), on("")
	if entity != "" {
		insert(t, db, "default_things", entity)
		request.Entry = "a"
	}
	run := bindRun(t, db, handler)
	first, err := run.Call(t.Context(), request, struct{}{})
	ok(t, err)
	if replay := must(run.Call(t.Context(), request, struct{}{})); !reflect.DeepEqual(first, replay) {
		t.Fatalf("first reply %#v, replay %#v", first, replay)
	}
	return first, must(db.Collection("default_things").FindOne(t.Context(), bson.D{}).Raw())
}

func bindRun[E, Out any](t *testing.T, db *mongo.Database, handler func(*E) Out) *operation.Operation[struct{}, Out] {
	t.Helper()
	c := component(t, db, typesManifest)
	run := operation.Transition(c, "run", func(_ context.Context, e *E, _ struct{}) (Out, error) { return handler(e), nil })
	start(t, c)
	return run
}

const thing = `{"_id":"a","VERSION":1,"balance":5}`

func TestTypesFieldsBesideAnEmbeddedMarshalerAreKept(t *testing.T) {
	t.Parallel()
	type Stamped struct {
		time.Time
		Cents int
	}
	type Reply struct {
		Stamped Stamped
		Wrapped struct{ Stamped }
		Big     struct{ *big.Int }
	}
	want := Reply{Stamped: Stamped{time.UnixMilli(1).UTC(), 7}}
	want.Wrapped.Stamped, want.Big.Int = want.Stamped, big.NewInt(3)
	got, _ := transitOnce(t, thing, func(*Pot) Reply { return want })
	equal(t, "cents and number", fmt.Sprint(got.Stamped.Cents, got.Wrapped.Cents, got.Big.Int), "7 7 3")
	equal(t, "time", got.Stamped.Time, want.Stamped.Time)
}

func TestTypesAReplyIsWhatTheHandlerReturned(t *testing.T) {
	t.Parallel()
	type Reply struct {
		Before, After, None Pot
		Tags                []string `json:"tags,omitempty"`
		Details             bson.D
	}
	got, _ := transitOnce(t, thing, func(pot *Pot) Reply {
		before := *pot
		pot.Balance++
		return Reply{Before: before, After: *pot, Tags: []string{}, Details: bson.D{{Key: "n", Value: big.NewInt(3)}}}
	})
	want := Reply{Pot{"a", 1, 5, ""}, Pot{"a", 2, 6, ""}, Pot{}, []string{}, bson.D{{Key: "n", Value: int32(3)}}}
	equal(t, "reply", fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
}

func TestTypesAnEmptyStructInAnInterfaceReplaysEqual(t *testing.T) {
	t.Parallel()
	transitOnce(t, thing, func(*Pot) any { return struct{}{} })
}

func TestTypesAnEntityEmbeddedInAReplyShowsItsCommittedVersion(t *testing.T) {
	t.Parallel()
	type Reply struct {
		*Pot
		Fee int
	}
	got, _ := transitOnce(t, thing, func(pot *Pot) Reply { return Reply{pot, 3} })
	equal(t, "version and fee", fmt.Sprint(got.Version, got.Fee), "2 3")
}

func TestTypesAnEntityMayHoldALock(t *testing.T) {
	t.Parallel()
	type Locked struct {
		sync.RWMutex
		mu      sync.Mutex
		Balance int
	}
	_, doc := transitOnce(t, thing, func(e *Locked) bool { e.mu.Lock(); e.Balance++; return true })
	equal(t, "balance", relaxed(doc.Lookup("balance")), "6")
}

func TestTypesAnIDMayBeAUUID(t *testing.T) {
	t.Parallel()
	type Keyed struct {
		ID      uuid.UUID `bson:"_id"`
		Version int       `json:"VERSION"`
	}
	got, doc := transitOnce(t, "", func(e *Keyed) *Keyed { return e })
	equal(t, "reply", *got, Keyed{uuid.MustParse(doc.Lookup("_id").StringValue()), 1})
}

func TestTypesReadWhatOtherWritersStored(t *testing.T) {
	t.Parallel()
	type Part struct {
		ID string `bson:"_id"`
	}
	type Written struct {
		Balance      bson.Decimal128
		Owner, Payer uuid.UUID
		Text         string
		Hash         [16]byte
		Part         Part
	}
	binary := func(subtype int) string {
		return fmt.Sprintf(`{"$binary":{"base64":"AAAAAAAAAAAAAAAAAAAAAQ==","subType":"0%d"}}`, subtype)
	}
	got, _ := transitOnce(t, fmt.Sprintf(`{"_id":"a","balance":0.1,"owner":%s,"text":%[1]s,"payer":%s,"hash":%[2]s,"part":{"_id":"p","id":"other"}}`, binary(4), binary(0)),
		func(e *Written) Written { return *e })
	id := uuid.UUID{15: 1}
	equal(t, "entity", got, Written{must(bson.ParseDecimal128("0.1")), id, id, id.String(), id, Part{"p"}})
}

func TestTypesARequiredFieldThatFallsToZeroIsStored(t *testing.T) {
	t.Parallel()
	type Sparse struct {
		Balance int `json:"balance,omitempty"`
		Limits  struct {
			Left int `json:"left,omitempty"`
		} `json:"limits"`
	}
	_, doc := transitOnce(t, `{"_id":"a","balance":5,"limits":{"left":1}}`, func(e *Sparse) bool { *e = Sparse{}; return true })
	equal(t, "stored", relaxed(doc.Lookup("balance"))+relaxed(doc.Lookup("limits")), `0{"left":0}`)
}

func TestTypesUnknownFieldsOutliveAnEmptiedStruct(t *testing.T) {
	t.Parallel()
	type Owned struct {
		Owner struct{ Name string } `bson:"owner,omitempty"`
	}
	_, doc := transitOnce(t, `{"_id":"a","balance":5,"owner":{"name":"x","phone":1}}`, func(e *Owned) bool { e.Owner.Name = ""; return true })
	equal(t, "owner", relaxed(doc.Lookup("owner")), `{"name":"","phone":1}`)
}

func TestTypesAStoredNullThatIsLeftAloneStays(t *testing.T) {
	t.Parallel()
	_, doc := transitOnce(t, `{"_id":"a","balance":5,"nick":null,"limits":{"left":1,"dailyMax":null}}`, func(pot *Pot) bool { pot.Balance++; return true })
	equal(t, "stored", relaxed(doc.Lookup("nick"))+relaxed(doc.Lookup("limits")), `null{"left":1,"dailyMax":null}`)
}

func TestTypesAnAssignmentCanEmptyAList(t *testing.T) {
	t.Parallel()
	type Set struct {
		Tags []string `json:"tags,omitempty"`
	}
	db := oncetest.Database(t)
	insert(t, db, "default_things", `{"_id":"a","tags":["x"],"nick":null}`)
	c := component(t, db, typesManifest)
	assign := operation.Default[Set, Pot](c, "assign")
	assignMap := operation.Assignment(c, "set", func(_ context.Context, set *map[string]any, n int) (*Pot, error) {
		(*set)["balance"] = n
		return nil, nil
	})
	start(t, c)
	must(assign.Call(t.Context(), on("a"), Set{Tags: []string{}}))
	_, err := assignMap.Call(t.Context(), on("a"), 1)
	ok(t, err)
	doc := stored(t, db, "default_things", "a")
	equal(t, "stored", relaxed(doc.Lookup("tags"))+relaxed(doc.Lookup("nick")), "[]null")
}

func TestTypesReplayToasRecordUnderTheirJSONNames(t *testing.T) {
	t.Parallel()
	type Reply struct {
		NewBalance int
		Fee        int `json:"fee" bson:"fee_cents"`
	}
	db := oncetest.Database(t)
	run := bindRun(t, db, func(*Pot) []Reply { return nil })
	insert(t, db, "default_things_inbox", `{"_id":"call","reply":{"output":[{"newBalance":5,"fee":2}]}}`)
	equal(t, "reply", fmt.Sprint(must(run.Call(t.Context(), operation.Request{ID: "call", Entry: "a"}, struct{}{}))), "[{5 2}]")
}

func TestTypesANestedFieldThatMissesItsPropertyByCaseIsRefused(t *testing.T) {
	t.Parallel()
	type Limited struct{ Limits *struct{ DailyMax int } }
	c := component(t, oncetest.Database(t), typesManifest)
	operation.Transition(c, "run", func(context.Context, *Limited, struct{}) (bool, error) { return true, nil })
	mentions(t, c.Start(t.Context()), "limits.dailymax", `json:"dailyMax"`)
}

const startingManifest = `
name: things
entity:
  properties:
    credit: {type: integer}
    active: {type: boolean, default: true}
  blank: {credit: 100}
operations:
  run: {}
`

func TestTypesAZeroThatReplacesAStartingValueIsStored(t *testing.T) {
	t.Parallel()
	type Sparse struct {
		ID     string
		Credit int  `json:"credit,omitempty"`
		Active bool `json:"active,omitempty"`
	}
	db := oncetest.Database(t)
	c := component(t, db, startingManifest)
	run := operation.Transition(c, "run", func(_ context.Context, e *Sparse, _ struct{}) (string, error) {
		e.Credit, e.Active = 0, false
		return e.ID, nil
	})
	start(t, c)
	doc := stored(t, db, "default_things", must(run.Call(t.Context(), on(""), struct{}{})))
	equal(t, "stored", relaxed(doc.Lookup("credit"))+relaxed(doc.Lookup("active")), "0false")
}

func TestTypesAnEffectCreatesItsEntryUnderTheStoredNames(t *testing.T) {
	t.Parallel()
	type Tagged struct {
		Credit int `json:"credit" bson:"credit_cents"`
	}
	c := component(t, oncetest.Database(t), startingManifest)
	run := operation.Effect(c, "run", func(_ context.Context, e *Tagged, _ struct{}) (int, error) { return e.Credit, nil })
	ensure := operation.Default[struct{}, Tagged](c, "ensure")
	start(t, c)
	equal(t, "from the blank", must(run.Call(t.Context(), on("a"), struct{}{})), 100)
	equal(t, "from Initial", must(run.Call(t.Context(), operation.Request{Entry: "b", Initial: Tagged{7}}, struct{}{})), 7)
	equal(t, "ensured", must(ensure.Call(t.Context(), on("c"), struct{}{})).Credit, 100)
}
