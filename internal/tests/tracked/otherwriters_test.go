package tracked_test

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
)

func TestPromiseOtherWritersCount(t *testing.T) {
	for _, callers := range []int{2, 64} {
		bothWays(t, fmt.Sprintf("a freeze stops %d callers", callers), func(t *testing.T, b *bank) { testFreeze(t, b, callers, "a") })
	}
	bothWays(t, "a freeze of a document that is only read", func(t *testing.T, b *bank) { testFreeze(t, b, 16, "a", "settings") })
	bothWays(t, "no increment is lost", testIncrements)
	bothWays(t, "a nested field is not undone by a change of its sibling", testNestedSibling)
	bothWays(t, "a deleted document stays deleted", testDelete)
	bothWays(t, "a deleted balance does not come back into a blank", testDeleteOfAssociated)
	bothWays(t, "a restore to a lower version holds", testRestore)
	bothWays(t, "a write while the handler runs", testWriteDuringHandler)
	bothWays(t, "an insert while the handler builds on a blank", testInsertDuringHandler)
}

func testFreeze(t *testing.T, b *bank, callers int, ids ...string) {
	b.seed(0, ids...)
	tr, frozen := startTraffic(t, b.instance(), callers, addOne, ids...), ids[len(ids)-1]
	defer tr.stop()
	for range 4 {
		tr.expect(nil)
		atFreeze := b.update(frozen, bson.M{"$set": bson.M{"frozen": true}})
		tr.expect(errRefused)
		atThaw := b.update(frozen, bson.M{"$unset": bson.M{"frozen": true}})
		require.Equal(t, atFreeze.Balance, atThaw.Balance, "a frozen account was changed")
	}
	tr.expect(nil)
	tr.stop()
	require.Equal(t, tr.committed.Load(), b.stored("a").Balance)
}

func testIncrements(t *testing.T, b *bank) {
	b.seed(0, "a")
	call := b.instance()
	tr := startTraffic(t, call, 8, addOne, "a")
	defer tr.stop()
	tr.expect(nil)
	const increments, cents = 60, 1_000_000
	for i := range int64(increments) {
		b.update("a", bson.M{"$inc": bson.M{"balance": cents}})
		reply, err := call(addOne, "a")
		require.NoError(t, err)
		require.Equal(t, i+1, reply[0].Balance/cents, "the increments that the next call saw")
	}
	tr.stop()
	require.Equal(t, increments*(cents+1)+tr.committed.Load(), b.stored("a").Balance)
}

func testNestedSibling(t *testing.T, b *bank) {
	b.seed(0, "a")
	tr := startTraffic(t, b.instance(), 8, func(_ context.Context, accounts []*Account) error {
		accounts[0].Limits.Used++
		return nil
	}, "a")
	defer tr.stop()
	const writes = 10
	for i := range int64(writes) {
		tr.expect(nil)
		require.Equal(t, i, b.update("a", bson.M{"$set": bson.M{"limits.daily": i + 1}}).Limits.Daily)
	}
	tr.stop()
	require.Equal(t, Limits{Daily: writes, Used: tr.committed.Load()}, b.stored("a").Limits)
}

const fortune = 1_000_000

func testDelete(t *testing.T, b *bank) {
	tr := startTraffic(t, b.instance(), 8, addOne, "a")
	defer tr.stop()
	var earned int64
	for range 8 {
		b.seed(fortune, "a")
		tr.expect(nil)
		var last Account
		require.NoError(t, b.plain.FindOneAndDelete(t.Context(), byID("a")).Decode(&last))
		earned += last.Balance - fortune
		tr.expect(inbox.ErrNotFound)
		require.Zero(t, count(t, b.plain))
	}
	tr.stop()
	require.Equal(t, tr.committed.Load(), earned)
}

func testDeleteOfAssociated(t *testing.T, b *bank) {
	b.associated = true
	tr := startTraffic(t, b.instance(), 8, addOne, "a")
	defer tr.stop()
	tr.expect(nil)
	var earned int64
	for range 8 {
		require.Less(t, b.update("a", bson.M{"$inc": bson.M{"balance": fortune}}).Balance, int64(fortune))
		tr.expect(nil)
		var last Account
		require.NoError(t, b.plain.FindOneAndDelete(t.Context(), byID("a")).Decode(&last))
		earned += last.Balance - fortune
		tr.expect(nil)
	}
	tr.stop()
	require.Equal(t, tr.committed.Load(), earned+b.stored("a").Balance)
}

func testRestore(t *testing.T, b *bank) {
	b.seed(0, "a")
	tr := startTraffic(t, b.instance(), 8, addOne, "a")
	defer tr.stop()
	var earned int64
	for range 10 {
		tr.expect(nil)
		var last Account
		require.NoError(t, b.plain.FindOneAndReplace(t.Context(), byID("a"), b.document("a", 0)).Decode(&last))
		earned += last.Balance
	}
	tr.expect(nil)
	tr.stop()
	require.Equal(t, tr.committed.Load(), earned+b.stored("a").Balance)
}

// interrupted is addOne with another program's write in the middle of its first run.
func interrupted(write func() error) edit {
	once := sync.OnceValue(write)
	return func(ctx context.Context, accounts []*Account) error {
		if err := once(); err != nil {
			return err
		}
		return addOne(ctx, accounts)
	}
}

func testWriteDuringHandler(t *testing.T, b *bank) {
	call := b.instance()
	for id, c := range map[string]struct {
		update  bson.M
		err     error
		balance int64
	}{
		"increment":     {bson.M{"$inc": bson.M{"balance": 100}}, nil, 111},
		"freeze":        {bson.M{"$set": bson.M{"frozen": true}}, errRefused, 10},
		"removal":       {bson.M{"$unset": bson.M{"balance": true}}, nil, 1},
		"unknown field": {bson.M{"$set": bson.M{"note": "kept"}}, nil, 11},
	} {
		b.seed(10, id)
		_, err := call(interrupted(func() error { return errorOf(b.plain.UpdateByID(t.Context(), id, c.update)) }), id)
		require.ErrorIs(t, err, c.err, id)
		require.Equal(t, c.balance, b.stored(id).Balance, id)
	}
	require.Equal(t, "kept", read[bson.M](t, b.plain, "unknown field")["note"])

	b.seed(10, "deleted")
	_, err := call(interrupted(func() error { return errorOf(b.plain.DeleteOne(t.Context(), byID("deleted"))) }), "deleted")
	require.ErrorIs(t, err, inbox.ErrNotFound)
	require.Equal(t, 4, count(t, b.plain))
}

func testInsertDuringHandler(t *testing.T, b *bank) {
	b.associated = true
	_, err := b.instance()(interrupted(func() error { return errorOf(b.plain.InsertOne(t.Context(), b.document("a", 100))) }), "a")
	require.NoError(t, err)
	require.EqualValues(t, 101, b.stored("a").Balance)
}
