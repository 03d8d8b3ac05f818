package operation_test

import (
	"context"
	"fmt"
	"regexp"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

const notesManifest = `
name: notes
entity:
  properties:
    text: {type: string, maxLength: 8}
    mood: {type: string, enum: [calm, cross]}
    stars: {type: integer}
    tags: {type: array, items: {type: string}}
    due: {type: string, format: date-time}
    seen: {type: integer, format: epoch-millis}
    pinned: {type: boolean, default: true}
  required: [text]
operations:
  write:
    once: true
    input:
      type: object
      properties:
        text: {type: string, minLength: 1}
        stars: {type: integer, default: 3}
        tags: {type: array}
      required: [text]
  draft: {forward: write, query: false}
  create: {forward: transit, query: false, once: true}
  assign: {once: true}
  star: {once: true}
`

type Note struct {
	operation.Meta
	Text   string   `json:"text,omitempty"`
	Mood   string   `json:"mood"`
	Stars  int      `json:"stars"`
	Tags   []string `json:"tags"`
	Due    string   `json:"due,omitempty"`
	Seen   int64    `json:"seen,omitempty"`
	Pinned bool     `json:"pinned"`
}

type Draft struct {
	Text  string   `json:"text,omitempty"`
	Stars *int     `json:"stars,omitempty"`
	Tags  []string `json:"tags"`
}

func writeNote(_ context.Context, note *Note, in Draft) (*Note, error) {
	note.Text, note.Stars, note.Tags = in.Text, *in.Stars, in.Tags
	note.Due, note.Seen = "2027-01-02T03:04:05.000Z", 1234
	return note, nil
}

func TestAnEntityIsStoredAsToaStoresIt(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	c := component(t, db, notesManifest)
	write := operation.Transition(c, "write", writeNote)
	start(t, c)
	request := on("")
	note := must(write.Call(t.Context(), request, Draft{Text: "hello"}))
	equal(t, "id is a UUID v7", regexp.MustCompile(`^[0-9a-f]{12}7[0-9a-f]{19}$`).MatchString(note.ID), true)
	equal(t, "version in the reply", note.Version, 1)
	equal(t, "created just now", time.Since(note.Created).Abs() < time.Minute, true)

	doc, when := stored(t, db, "default_notes", note.ID), fmt.Sprintf(`{"$date":%q}`, note.Created.Format(time.RFC3339Nano))
	for field, want := range map[string]string{
		"VERSION": "1", "CREATED": when, "UPDATED": when, "DELETED": "null", "REGION": "0", "id": "absent",
		"stars": "3", "pinned": "true", "mood": "absent", "tags": "absent",
		"due": `{"$date":"2027-01-02T03:04:05Z"}`, "seen": `{"$date":"1970-01-01T00:00:01.234Z"}`,
	} {
		equal(t, field, relaxed(doc.Lookup(field)), want)
	}
	record := stored(t, db, "default_notes_inbox", string(request.ID))
	for field, want := range map[string]string{"id": `"` + note.ID + `"`, "_id": "absent", "VERSION": "1", "CREATED": fmt.Sprint(note.Created.UnixMilli())} {
		equal(t, "the reply's "+field, relaxed(record.Lookup("reply", "output", field)), want)
	}
	equal(t, "the record's entry", relaxed(record.Lookup("entry")), "absent")

	again := must(write.Call(t.Context(), operation.Request{ID: "second", Entry: note.ID, Version: 1}, Draft{Text: "again", Stars: new(0)}))
	equal(t, "second write", fmt.Sprint(again.Version, again.Stars, again.Created), fmt.Sprint(2, 0, note.Created))
	_, err := write.Call(t.Context(), operation.Request{ID: "third", Entry: note.ID, Version: 1}, Draft{Text: "stale"})
	is(t, err, operation.ErrStaleVersion)
	_, err = write.Call(t.Context(), on("nobody"), Draft{Text: "lost"})
	is(t, err, operation.ErrNotFound)
}

func TestSchemasNameTheField(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	c := component(t, db, notesManifest)
	write := operation.Transition(c, "write", writeNote)
	draft, create := operation.Forward(write, "draft"), operation.Default[map[string]any, Note](c, "create")
	start(t, c)

	_, err := write.Call(t.Context(), on(""), Draft{})
	is(t, err, operation.ErrInvalid)
	mentions(t, err, "text", "required")
	_, err = write.Call(t.Context(), on(""), Draft{Text: "far too long"})
	is(t, err, operation.ErrInvalidEntity)
	mentions(t, err, "text")
	_, err = create.Call(t.Context(), on(""), map[string]any{"stars": 1})
	is(t, err, operation.ErrInvalidEntity)
	mentions(t, err, "text", "required")
	_, err = draft.Call(t.Context(), on("a"), Draft{Text: "x"})
	mentions(t, err, "query: false")
	_, err = draft.Call(t.Context(), operation.Request{}, Draft{Text: "x"})
	is(t, err, inbox.ErrUnstamped)
	_, err = write.CallJSON(t.Context(), on(""), []byte(`{"stars": 1}`))
	mentions(t, err, "text", "required")
	equal(t, "entities", count(t, db, "default_notes"), 0)

	reply := must(write.CallJSON(t.Context(), on(""), []byte(`{"text": "checked", "TEXT": ""}`)))
	equal(t, "a member in another case is not the field", regexp.MustCompile(`"text":"checked".*"stars":3`).Match(reply.Output), true)
}

func TestDefaultOperationsAndTombstones(t *testing.T) {
	t.Parallel()
	type none = struct{}
	db := oncetest.Database(t)
	c := component(t, db, notesManifest)
	var (
		create    = operation.Default[Draft, Note](c, "create")
		observe   = operation.Default[none, Note](c, "observe")
		enumerate = operation.Default[none, []Note](c, "enumerate")
		assign    = operation.Default[map[string]any, Note](c, "assign")
		terminate = operation.Default[none, Note](c, "terminate")
		ensure    = operation.Default[none, Note](c, "ensure")
		write     = operation.Transition(c, "write", writeNote)
	)
	start(t, c)
	texts := func(request operation.Request) (all string) {
		for _, note := range must(enumerate.Call(t.Context(), request, none{})) {
			all += note.Text
		}
		return all
	}
	a, b := must(create.Call(t.Context(), on(""), Draft{Text: "a"})), must(create.Call(t.Context(), on(""), Draft{Text: "b", Stars: new(5)}))
	for _, r := range together(8, func(i int) (Note, error) {
		return ensure.Call(t.Context(), operation.Request{Entry: "z", Initial: Draft{Text: "c"}}, none{})
	}) {
		equal(t, "ensured", fmt.Sprint(r.err, r.reply.Version, r.reply.Text), "<nil> 1c")
	}
	equal(t, "all", texts(operation.Request{}), "abc")
	equal(t, "by ids", texts(operation.Request{Entries: []string{"z", "nobody", a.ID}}), "ca")
	equal(t, "by filter", texts(operation.Request{Filter: bson.D{{Key: "stars", Value: bson.M{"$gt": 1}}}}), "b")
	equal(t, "a page", texts(operation.Request{Sort: bson.D{{Key: "text", Value: -1}}, Skip: 1, Limit: 1}), "b")

	equal(t, "deleted", must(terminate.Call(t.Context(), on(b.ID), none{})).Deleted != nil, true)
	equal(t, "tombstone", stored(t, db, "default_notes", b.ID).Lookup("DELETED").Type, bson.TypeDateTime)
	equal(t, "without the deleted", texts(operation.Request{}), "ac")
	_, err := observe.Call(t.Context(), on(b.ID), none{})
	is(t, err, operation.ErrNotFound)
	_, err = write.Call(t.Context(), on(b.ID), Draft{Text: "x"})
	is(t, err, operation.ErrNotFound)

	request := on(b.ID)
	for range 2 {
		revived := must(assign.Call(t.Context(), request, map[string]any{"mood": "calm", "VERSION": 99, "DELETED": 5}))
		equal(t, "revived", fmt.Sprint(revived.Version, revived.Deleted, revived.Stars, revived.Mood), "3 <nil> 5calm")
	}
	_, err = assign.Call(t.Context(), on("nobody"), map[string]any{"mood": "calm"})
	is(t, err, operation.ErrNotFound)
	_, err = assign.Call(t.Context(), on(b.ID), map[string]any{"text": nil})
	is(t, err, operation.ErrInvalidEntity)
}

func TestAssignmentsRunOnceAndNeverLoseARace(t *testing.T) {
	t.Parallel()
	type Stars struct {
		Stars *int `json:"stars"`
	}
	db := oncetest.Database(t)
	insert(t, db, "default_notes", `{"_id":"a","VERSION":1,"stars":9}`) // lacks what is required, which binds only whole records
	var stars []*operation.Operation[int, Note]
	runs := make([]int, 40)
	for range 2 {
		c := component(t, db, notesManifest)
		stars = append(stars, operation.Assignment(c, "star", func(_ context.Context, set *Stars, n int) (*Note, error) {
			runs[n]++
			set.Stars = &n
			return nil, nil
		}))
		start(t, c)
	}
	versions := map[int64]bool{}
	for i, r := range together(len(runs), func(i int) (Note, error) { return stars[i%2].Call(t.Context(), on("a"), i) }) {
		ok(t, r.err)
		equal(t, "stars and runs", [2]int{r.reply.Stars, runs[i]}, [2]int{i, 1})
		versions[r.reply.Version] = true
	}
	equal(t, "versions", len(versions), len(runs))
}

func TestASetOfEntriesChangesTogetherOrNotAtAll(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	var moves []*operation.Operation[func([]*Pot), int]
	for range 2 {
		c := component(t, db, potsManifest+"  move: {concurrency: retry}\n")
		moves = append(moves, operation.TransitionOfEntries(c, "move", func(_ context.Context, pots []*Pot, edit func([]*Pot)) (int, error) {
			edit(pots)
			return len(pots), nil
		}))
		start(t, c)
	}
	set := func(ids ...string) operation.Request { return operation.Request{Entries: ids} }
	for _, r := range together(60, func(i int) (int, error) {
		return moves[i%2].Call(t.Context(), set(fmt.Sprint(i%3), fmt.Sprint((i+1+i/30)%3)), func(p []*Pot) { p[0].Balance--; p[1].Balance++ })
	}) {
		ok(t, r.err)
	}
	for entry := range 3 {
		doc := stored(t, db, "tea_pots", fmt.Sprint(entry))
		equal(t, "balance and version", relaxed(doc.Lookup("balance"))+" "+relaxed(doc.Lookup("VERSION")), "0 40")
	}
	_, err := moves[0].Call(t.Context(), set("0", "1"), func(p []*Pot) { p[0].Balance, p[1].Balance = 1, 2e9 })
	is(t, err, operation.ErrInvalidEntity)
	must(moves[0].Call(t.Context(), set("0", "1", "2"), func(p []*Pot) { p[0].Balance, p[1].Balance = 7, 8; p[0], p[2] = nil, &Pot{Balance: 9} }))
	equal(t, "balances", [3]int64{balance(t, db, "0"), balance(t, db, "1"), balance(t, db, "2")}, [3]int64{0, 8, 9})
	_, err = moves[0].Call(t.Context(), set("0", "0"), nil)
	is(t, err, operation.ErrInvalid)
}

func TestABSONTagNamesTheStoredField(t *testing.T) {
	t.Parallel()
	type Tagged struct {
		ID      string `json:"id" bson:"_id"`
		Balance int64  `json:"balance" bson:"cents"`
	}
	db := oncetest.Database(t)
	c := component(t, db, potsManifest)
	add := operation.Transition(c, "add", func(_ context.Context, pot *Tagged, in Add) (*Tagged, error) {
		pot.Balance += in.Cents
		return pot, nil
	})
	start(t, c)
	must(add.Call(t.Context(), on("a"), Add{Cents: 2}))
	equal(t, "reply", *must(add.Call(t.Context(), on("a"), Add{Cents: 3})), Tagged{"a", 5})
	doc := stored(t, db, "tea_pots", "a")
	equal(t, "stored", relaxed(doc.Lookup("cents"))+" "+relaxed(doc.Lookup("balance")), "5 absent")
	_, err := add.Call(t.Context(), on("a"), Add{Cents: 2e9})
	is(t, err, operation.ErrInvalidEntity)
}

func TestConcurrencyDecidesALostRace(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	p, rival := startPots(t, db), startPots(t, db)
	race := func(o *operation.Operation[Add, Pot], entry string) (Pot, error) {
		pause := newPause(t)
		slow := later(func() (Pot, error) { return o.Call(t.Context(), on(entry), Add{Cents: 10, Then: pause.then}) })
		<-pause.reached
		must(rival.add.Call(t.Context(), on(entry), Add{Cents: 1}))
		pause.resume()
		return slow()
	}
	_, err := race(p.addOrLose, "a")
	is(t, err, operation.ErrConflict)
	equal(t, "runs", p.runs.Load(), 1)
	equal(t, "balance", balance(t, db, "a"), 1)
	equal(t, "retried", must(race(p.add, "b")).Balance, 11)
}
