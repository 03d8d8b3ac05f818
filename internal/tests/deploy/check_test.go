package deploy_test

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/outbox"
)

// store is a collection that the service changes, with its inbox and its outbox.
type store struct {
	collection, source string
	// entities is set for the pots. They have a VERSION, their records name them, and their events are in order.
	entities bool
}

var (
	pots  = store{collection: "tea_pots", source: "tea.pots", entities: true}
	tills = store{collection: "tills", source: "tills"}
)

func storeOf(operation string) store {
	if operation == pay {
		return tills
	}
	return pots
}

// check compares the database and the published events with the replies. Every call must have been answered by now.
func (d *deployment) check() {
	for _, s := range []store{pots, tills} {
		replies := maps.Clone(d.replies)
		maps.DeleteFunc(replies, func(c call, _ receipt) bool { return storeOf(c.Operation) != s })
		d.checkEntries(s, replies)
		d.checkRecords(s, replies)
		d.checkEvents(s, replies)
	}
}

// checkEntries wants each entry's replies to be those of its calls made one at a time, and the last to be what is stored.
func (d *deployment) checkEntries(s store, replies map[call]receipt) {
	type entry struct {
		ID             string `bson:"_id"`
		Balance, Calls int64
		Version        int64 `bson:"VERSION"`
	}
	want := map[string]entry{}
	for _, c := range slices.SortedFunc(maps.Keys(replies), func(a, b call) int { return cmp.Compare(replies[a].Calls, replies[b].Calls) }) {
		reply := replies[c]
		id := cmp.Or(c.Entry, reply.Entry)
		after := entry{ID: id, Balance: want[id].Balance + c.Cents, Calls: want[id].Calls + 1}
		if s.entities {
			after.Version = after.Calls
		}
		require.Equal(d.t, receipt{Entry: id, Balance: after.Balance, Calls: after.Calls, By: reply.By}, reply, "the reply to %+v", c)
		want[id] = after
	}
	stored := readAll[entry](d, s.collection)
	require.Equal(d.t, len(want), len(stored), "entries in %s", s.collection)
	for _, got := range stored {
		require.Equal(d.t, want[got.ID], got, "an entry of %s", s.collection)
	}
}

func (d *deployment) checkRecords(s store, replies map[call]receipt) {
	type record struct {
		ID               chain.ID `bson:"_id"`
		Operation, Entry string
		Reply            struct{ Output receipt }
	}
	stored := map[chain.ID]record{}
	for _, r := range readAll[record](d, s.collection+"_inbox") {
		stored[r.ID] = r
	}
	require.Equal(d.t, len(replies), len(stored), "records of %s", s.collection)
	for c, reply := range replies {
		want := record{ID: c.ID, Operation: c.Operation}
		if want.Reply.Output = reply; s.entities {
			want.Entry = c.Entry
		}
		require.Equal(d.t, want, stored[c.ID], "the record of %+v", c)
	}
}

// checkEvents wants one event for each call. A relay may repeat an event, but only under the same id.
func (d *deployment) checkEvents(s store, replies map[call]receipt) {
	eventtest.Await(d.t, "the events of "+s.collection, func() bool {
		unpublished, err := d.db.Collection(s.collection+"_outbox").CountDocuments(d.t.Context(), bson.M{"stream": bson.M{"$exists": true}})
		return err == nil && unpublished == 0
	})
	awaited := map[receipt]bool{}
	for _, reply := range replies {
		awaited[reply] = true
	}
	seen, versions := map[string]outbox.Event{}, map[string]int64{}
	for _, event := range d.events.Events() {
		if event.Source != s.source {
			continue
		}
		if first, repeated := seen[event.ID]; repeated {
			require.Equal(d.t, first, event, "two events have one id")
			continue
		}
		seen[event.ID] = event
		var payload receipt
		require.NoError(d.t, json.Unmarshal(event.Payload, &payload))
		require.True(d.t, awaited[payload], "the event %s belongs to no reply, or is that reply's second", event.Payload)
		delete(awaited, payload)
		if s.entities {
			versions[payload.Entry]++
			require.Equal(d.t, payload.Entry, event.Entry)
			require.Equal(d.t, payload.Calls, event.Version, "the version of the event %s", event.Payload)
			require.Equal(d.t, versions[payload.Entry], event.Version, "the event %s is out of order", event.Payload)
		}
	}
	require.Empty(d.t, awaited, "replies whose events were not published")
}

func readAll[T any](d *deployment, collection string) (docs []T) {
	cursor, err := d.db.Collection(collection).Find(d.t.Context(), bson.M{})
	require.NoError(d.t, err)
	require.NoError(d.t, cursor.All(d.t.Context(), &docs))
	return docs
}
