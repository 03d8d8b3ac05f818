package operation_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

const sharedManifest = `
name: things
entity:
  properties:
    due: {type: string, format: date-time}
    owner: {type: string, format: uuid}
    price: {type: string}
    limit: {type: integer}
operations:
  run: {once: true}
`

// outcome is what a call left of a document that another program wrote.
type outcome struct {
	*testing.T
	before, after bson.Raw
	err           error
}

// changeEntity stores the members given under the id "a", and has a transition edit them.
func changeEntity[E any](t *testing.T, members string, edit func(*E)) outcome {
	t.Helper()
	db := oncetest.Database(t)
	insert(t, db, "default_things", `{"_id":"a",`+members+`}`)
	c := component(t, db, sharedManifest)
	run := operation.Transition(c, "run", func(_ context.Context, e *E, _ struct{}) (bool, error) { edit(e); return true, nil })
	start(t, c)
	o := outcome{T: t, before: stored(t, db, "default_things", "a")}
	_, o.err = run.Call(t.Context(), on("a"), struct{}{})
	o.after = stored(t, db, "default_things", "a")
	return o
}

// stores checks members by their canonical Extended JSON, which shows their types.
func (o outcome) stores(members string) {
	o.Helper()
	ok(o.T, o.err)
	var want bson.Raw
	ok(o.T, bson.UnmarshalExtJSON([]byte("{"+members+"}"), false, &want))
	for _, member := range must(want.Elements()) {
		equal(o.T, member.Key(), o.after.Lookup(member.Key()).String(), member.Value().String())
	}
}

func (o outcome) failsNaming(words ...string) {
	o.Helper()
	mentions(o.T, o.err, words...)
	equal(o.T, "the document", o.after.String(), o.before.String())
}

const (
	oid1, oid2   = `{"$oid":"65f000000000000000000001"}`, `{"$oid":"65f000000000000000000002"}`
	uuid1, uuid2 = `{"$uuid":"00000000-0000-0000-0000-000000000001"}`, `{"$uuid":"00000000-0000-0000-0000-000000000002"}`
	twoLines     = `"lines":[{"sku":"tea","qty":1,"_id":` + oid1 + `},{"sku":"cup","qty":1,"discount":90,"_id":` + oid2 + `}]`
)

type (
	cartLine struct {
		SKU string
		Qty int
	}
	cart struct{ Lines []cartLine }
	hold struct {
		ID    string
		Cents int
	}
	holds struct {
		Pending, Settled  []hold
		Previous, Current *hold
	}
	Audit   struct{ Author string }
	audited struct{ Audit }
)

func TestPromiseDataKeepsItsMeaning(t *testing.T) {
	t.Parallel()
	t.Run("entities keep their types", func(t *testing.T) {
		t.Parallel()
		changeEntity(t, `"price":{"$numberDecimal":"10.10"}`, func(e *struct{ Price, Tax decimal.Decimal }) {
			e.Price, e.Tax = e.Price.Add(decimal.RequireFromString("0.20")), decimal.NewFromInt(2)
		}).stores(`"price":{"$numberDecimal":"10.3"},"tax":{"$numberDecimal":"2"}`)
		changeEntity(t, `"a":{"$numberDecimal":"10.5"},"b":{"$numberDecimal":"5"}`, func(e *map[string]any) {
			(*e)["copies"], (*e)["count"] = []any{(*e)["a"], (*e)["b"]}, 5
		}).stores(`"copies":[{"$numberDecimal":"10.5"},{"$numberDecimal":"5"}],"count":5`)
		changeEntity(t, `"owner":`+uuid1, func(e *struct{ Owner uuid.UUID }) { e.Owner = uuid.UUID{15: 2} }).stores(`"owner":` + uuid2)
		changeEntity(t, `"lead":`+oid1+`,"team":[`+oid2+`],"former":[]`, func(e *struct {
			Lead         string
			Team, Former []string
		}) {
			e.Lead, e.Team, e.Former = e.Team[0], []string{e.Lead}, []string{e.Lead}
		}).stores(`"lead":` + oid2 + `,"team":[` + oid1 + `],"former":[` + oid1 + `]`)

		const due = `"due":"2024-03-01T23:30:00-05:00"`
		changeEntity(t, due+`,"limit":1.0`, func(e *struct{ Limit int }) { e.Limit++ }).stores(due + `,"limit":2.0`)
		nextDay := func(e *struct{ Due time.Time }) { e.Due = e.Due.Add(24 * time.Hour) }
		changeEntity(t, due, nextDay).stores(`"due":"2024-03-02T23:30:00-05:00"`)
		changeEntity(t, `"due":null`, func(e *struct{ Due string }) { e.Due = "2024-03-01T00:00:00Z" }).stores(`"due":{"$date":"2024-03-01T00:00:00Z"}`)
	})

	t.Run("entities keep their names", func(t *testing.T) {
		t.Parallel()
		changeEntity(t, `"balancecents":100`, func(e *struct {
			BalanceCents int `json:"balanceCents"`
		}) {
			e.BalanceCents += 5
		}).failsNaming(`field "balancecents"`, "`bson:\"balancecents\"`")
		changeEntity(t, `"balancecents":100`, func(e *struct {
			BalanceCents int `json:"balanceCents" bson:"balancecents"`
		}) {
			e.BalanceCents += 5
		}).stores(`"balancecents":105`)
		changeEntity(t, `"lines":[{"SKU":"a"}]`, func(*cart) {}).failsNaming(`field "lines.0.SKU"`)
		changeEntity(t, `"audit":{"author":"x"}`, func(e *audited) { e.Author += "y" }).failsNaming(`field "audit"`, "embedded Audit")
		changeEntity(t, `"id":"cus_123"`, func(e *struct {
			Key      string `bson:"_id"`
			Customer string `bson:"id"`
		}) {
			e.Customer += "/" + e.Key
		}).stores(`"_id":"a","id":"cus_123/a"`)
		changeEntity(t, `"_version":3,"_deleted":1700000000000`, func(*cart) {}).failsNaming(`"_deleted"`, "$rename")
		changeEntity(t, `"_version":3,"_deleted":null`, func(*cart) {}).failsNaming(`"_version"`, "$rename")
	})

	t.Run("entities keep unknown fields", func(t *testing.T) {
		t.Parallel()
		const yen = `{"id":"h1","cents":5,"currency":"JPY"}`
		changeEntity(t, `"pending":[`+yen+`]`, func(e *holds) { e.Pending, e.Settled = e.Pending[1:], e.Pending }).stores(`"pending":[],"settled":[` + yen + `]`)
		changeEntity(t, `"current":`+yen, func(e *holds) { e.Previous, e.Current = e.Current, &hold{"h2", 7} }).
			stores(`"previous":` + yen + `,"current":{"id":"h2","cents":7}`)
		changeEntity(t, twoLines, func(e *cart) { e.Lines = append(e.Lines[:1], cartLine{"kettle", 1}) }).failsNaming(`field "lines.1.discount"`, "declare")
		changeEntity(t, twoLines, func(e *cart) { e.Lines = slices.Delete(e.Lines, 0, 1); e.Lines[0].Qty++ }).
			stores(`"lines":[{"sku":"cup","qty":2,"discount":90,"_id":` + oid2 + `}]`)
	})

	t.Run("tracked documents", testTrackedDocumentsKeepTheirMeaning)
}

func TestRepliesShowBothAnEntitysKeyAndItsOwnID(t *testing.T) {
	t.Parallel()
	type customer struct {
		Key     string `bson:"_id"`
		ID      string `bson:"id"`
		Version int    `json:"VERSION"`
	}
	const both = `{"_id":"a","id":"cus_123","balance":1}`
	got, _ := transitOnce(t, both, func(e *customer) *customer { return e })
	equal(t, "a transition's", *got, customer{"a", "cus_123", 1})

	db := oncetest.Database(t)
	insert(t, db, "default_things", both)
	c := component(t, db, typesManifest)
	assign, enumerate := operation.Default[map[string]any, customer](c, "assign"), operation.Default[struct{}, []customer](c, "enumerate")
	start(t, c)
	equal(t, "an assignment's", must(assign.Call(t.Context(), on("a"), nil)), customer{"a", "cus_123", 1})
	equal(t, "a listing's", must(enumerate.Call(t.Context(), operation.Request{}, struct{}{}))[0], customer{"a", "cus_123", 1})
}

func TestSystemFieldsAreNotTakenForMisnamedOnes(t *testing.T) {
	t.Parallel()
	changeEntity(t, `"VERSION":1,"REGION":0,"meta":{"version":2}`, func(e *struct {
		operation.Meta
		Region   string
		Customer struct{ ID string } `json:"customer"`
	}) {
		e.Region = "north"
	}).stores(`"region":"north","REGION":0`)
}

func TestANewEntityTakesItsGoTypesOverItsBlanks(t *testing.T) {
	t.Parallel()
	_, doc := transitOnce(t, "", func(e *struct{ Balance bson.Decimal128 }) bool {
		e.Balance = must(bson.ParseDecimal128("5"))
		return true
	})
	equal(t, "balance", relaxed(doc.Lookup("balance")), `{"$numberDecimal":"5"}`)
}

func TestAnAssignmentKeepsTypesAndWritesNoDefault(t *testing.T) {
	t.Parallel()
	const declared = `
name: things
entity: {}
operations:
  assign:
    input:
      properties:
        plan: {type: string, default: free}
  patch: {forward: assign}
`
	type patch struct {
		Plan  *string `json:"plan"`
		Seats *int    `json:"seats"`
	}
	db := oncetest.Database(t)
	insert(t, db, "default_things", `{"_id":"a","plan":"gold","seats":1.0,"lead":`+oid1+`,"price":{"$numberDecimal":"1"}}`)
	c := component(t, db, declared)
	assign, typed := operation.Default[map[string]any, Pot](c, "assign"), operation.Default[patch, Pot](c, "patch")
	start(t, c)
	must(assign.CallJSON(t.Context(), on("a"), []byte(`{"lead":"65f000000000000000000002","price":2.5}`)))
	must(assign.Call(t.Context(), on("a"), map[string]any{"seats": 2}))
	must(typed.CallJSON(t.Context(), on("a"), []byte(`{"seats":3}`)))
	must(typed.Call(t.Context(), on("a"), patch{Seats: new(4)}))
	outcome{T: t, after: stored(t, db, "default_things", "a")}.stores(`"plan":"gold","seats":4.0,"lead":` + oid2 + `,"price":{"$numberDecimal":"2.5"}`)
}

func TestAnInputKeepsItsOffsetAndPrecision(t *testing.T) {
	t.Parallel()
	const declared = `
name: things
operations:
  checked:
    input:
      properties:
        slot:
          properties:
            at: {type: string, format: date-time}
            room: {type: string, default: hall}
`
	type input struct {
		Slot struct {
			At   time.Time `json:"at"`
			Room string    `json:"room,omitempty"`
		} `json:"slot"`
	}
	const at = "2024-03-01T23:30:00.123456789-05:00"
	text := []byte(`{"slot":{"at":"` + at + `"}}`)
	var in input
	ok(t, json.Unmarshal(text, &in))
	show := func(_ context.Context, in input) (string, error) {
		return in.Slot.At.Format(time.RFC3339Nano) + in.Slot.Room, nil
	}
	c := component(t, oncetest.Database(t), declared)
	operations := map[string]*operation.Operation[input, string]{at + "hall": operation.Computation(c, "checked", show), at: operation.Computation(c, "free", show)}
	start(t, c)
	for want, o := range operations {
		equal(t, "from Go", must(o.Call(t.Context(), operation.Request{}, in)), want)
		equal(t, "from JSON", string(must(o.CallJSON(t.Context(), operation.Request{}, text)).Output), fmt.Sprintf("%q", want))
	}
}
