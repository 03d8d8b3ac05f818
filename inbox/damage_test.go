package inbox_test

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

func TestOddNamesAreDataOrAnError(t *testing.T) {
	t.Parallel()
	s := openShop(t, oncetest.Database(t))
	call := func(name, id, field string) (replayed bool, err error) {
		want := map[string]string{field: id}
		reply, err := inbox.Do(t.Context(), s.Box, inbox.Call{Operation: name, ID: chain.ID(id), Digest: id},
			func(context.Context) (map[string]string, error) { return want, nil })
		if err == nil && !maps.Equal(reply.Output, want) {
			t.Fatalf("%q answered %q", id, reply.Output)
		}
		return reply.Replayed, err
	}
	keys := []string{"a", "$ne", "a.b", "a\x00b", "a\x00c", `{"$gt":""}`, "$$ROOT", "é😀"}
	for _, again := range []bool{false, true} {
		for _, key := range keys {
			if replayed, err := call(key, key, "$set.a"); err != nil || replayed != again {
				t.Fatalf("%q: replayed %t, %v", key, replayed, err)
			}
		}
	}
	_, err := call("place", "\xff", "a")
	is(t, err, inbox.ErrInvalid)
	_, err = call("\xff", "id", "a")
	is(t, err, inbox.ErrInvalid)
	if _, err = call("place", "id", "a\x00b"); err == nil || !strings.Contains(err.Error(), "NUL") {
		t.Fatalf("a field name with a NUL gave %v", err)
	}
	s.holds(t, 0, int64(len(keys)))
}

func TestADamagedRecordFailsOnlyItsOwnCall(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	s, sound := openShop(t, db), bson.M{"output": "receipt"}
	records := []bson.M{
		{}, {"reply": nil}, {"reply": "text"}, {"reply": bson.M{"error": 1}}, {"reply": bson.M{"output": bson.A{}}},
		{"reply": sound, "operation": 5}, {"reply": sound, "digest": 5}, {"reply": sound, "entry": 5},
	}
	for i, record := range records {
		id := fmt.Sprint("call-", i)
		record["_id"] = id
		_, err := db.Collection("orders_inbox").InsertOne(t.Context(), record)
		is(t, err, nil)
		_, err = s.place(t.Context(), chain.ID(id), id, nil)
		if is(t, err, inbox.ErrDamagedRecord); !strings.Contains(err.Error(), id) || s.runs.Load() != 0 {
			t.Fatalf("%v: %d runs, %v", record, s.runs.Load(), err)
		}
	}
	_, err := s.place(t.Context(), "another", "a", nil)
	is(t, err, nil)
	s.holds(t, 1, int64(len(records))+1)
}
