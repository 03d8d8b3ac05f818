package tracked_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/testkit/admin"
)

// transfer is a committed call. It moved cents from its first account to its second, and only read the others.
type transfer struct {
	ids   []string
	cents int64
	seen  []seen
}

const opening = 100

// testTransfers makes random transfers among a few accounts on three instances, while plain writers top the accounts up
// as fast as they can. Each transfer also reads a guarantor's account, and the account "rules", which nobody writes.
func testTransfers(t *testing.T, b *bank, transfersEach int) {
	ids := names("hot", 4)
	b.seed(opening, append(ids, "rules")...)
	instances := b.instances(3)

	var topUps atomic.Int64
	stop := keepBusy(t, 2, func(int) error {
		topUps.Add(1)
		return errorOf(b.plain.UpdateByID(t.Context(), ids[rand.IntN(len(ids))], bson.M{"$inc": bson.M{"balance": 1, "topUps": 1}}))
	})
	defer stop()

	var mu sync.Mutex
	var committed []transfer
	allSucceed(t, together(24, func(caller int) error {
		for range transfersEach {
			order := rand.Perm(len(ids))
			tr := transfer{ids: []string{ids[order[0]], ids[order[1]], ids[order[2]], "rules"}, cents: 1 + rand.Int64N(opening)}
			var err error
			if tr.seen, err = instances[caller%len(instances)](tr.handle, tr.ids...); errors.Is(err, errRefused) {
				continue
			} else if err != nil {
				return err
			}
			mu.Lock()
			committed = append(committed, tr)
			mu.Unlock()
		}
		return nil
	}))
	stop()

	require.NotEmpty(t, committed)
	final := replayInSomeOrder(t, committed)
	var storedTopUps int64
	for _, id := range ids {
		stored := b.stored(id)
		require.Equal(t, final[id].Moves, stored.Moves, id)
		require.Equal(t, opening+final[id].Balance+stored.TopUps, stored.Balance, id)
		storedTopUps += stored.TopUps
	}
	require.Equal(t, topUps.Load(), storedTopUps)
}

func (tr transfer) handle(_ context.Context, accounts []*Account) error {
	from, to, guarantor := accounts[0], accounts[1], accounts[2]
	if from.Balance-from.TopUps+guarantor.Balance-guarantor.TopUps < tr.cents {
		return errRefused
	}
	from.Balance, from.Moves = from.Balance-tr.cents, from.Moves+1
	to.Balance, to.Moves = to.Balance+tr.cents, to.Moves+1
	clear(accounts[2:])
	return nil
}

// replayInSomeOrder makes the transfers one at a time, in an order in which each finds what it saw.
// It returns what they did to each account.
func replayInSomeOrder(t *testing.T, pending []transfer) map[string]seen {
	type version struct {
		id    string
		moves int64
	}
	state, readers := map[string]seen{}, map[version]int{}
	for _, tr := range pending {
		for i, id := range tr.ids {
			readers[version{id, tr.seen[i].Moves}]++
		}
	}
	// A transfer can go next if it saw the current versions, and no other still needs those that it replaces.
	ready := func(tr transfer) bool {
		for i, id := range tr.ids {
			if moves := tr.seen[i].Moves; moves != state[id].Moves || i < 2 && readers[version{id, moves}] > 1 {
				return false
			}
		}
		return true
	}
	for len(pending) > 0 {
		next := slices.IndexFunc(pending, ready)
		require.GreaterOrEqual(t, next, 0, "none of the %d remaining transfers can follow %v", len(pending), state)
		tr := pending[next]
		pending = slices.Delete(pending, next, next+1)
		for i, id := range tr.ids {
			saw := tr.seen[i]
			require.Equal(t, opening+state[id].Balance+saw.TopUps, saw.Balance, "the balance that a transfer saw")
			readers[version{id, saw.Moves}]--
		}
		for i, cents := range []int64{-tr.cents, tr.cents} {
			before := state[tr.ids[i]]
			state[tr.ids[i]] = seen{Balance: before.Balance + cents, Moves: before.Moves + 1}
		}
	}
	return state
}

func testTransfersLeaveNoTrace(t *testing.T, b *bank) {
	fields := []string{"_id", "balance", "moves", "topUps"}
	if b.byManifest {
		fields = append(fields, "VERSION", "CREATED", "UPDATED", "DELETED")
	}
	properties := bson.M{}
	for _, field := range fields {
		properties[field] = bson.M{}
	}
	db := admin.Of(t, b.db)
	validator := bson.M{"$jsonSchema": bson.M{"properties": properties, "additionalProperties": false}}
	require.NoError(t, db.CreateCollection(t.Context(), b.plain.Name(), options.CreateCollection().SetValidator(validator)))
	changes := watch(t, db.Collection(b.plain.Name()))

	testTransfers(t, b, 6)

	updates := 0
	for _, change := range changes() {
		if change.OperationType == "insert" {
			continue
		}
		updates++
		require.NotEqual(t, "rules", change.DocumentKey["_id"], "a document that was only read was written")
		require.Subset(t, fields, change.fields())
	}
	require.Positive(t, updates)
}
