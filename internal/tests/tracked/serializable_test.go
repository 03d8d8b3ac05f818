package tracked_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/operation"
)

func TestPromiseSerializable(t *testing.T) {
	bothWays(t, "write skew over documents that are only read", testSkewOverReads)
	bothWays(t, "write skew over documents found missing", testSkewOverMissing)
	bothWays(t, "write skew in a ring of three instances", testSkewInARing)
	bothWays(t, "write skew on one instance", testSkewOnOneInstance)
	t.Run("no answer rests on half of a transfer", testHalfOfATransfer)
	bothWays(t, "transfers beside plain writers", func(t *testing.T, b *bank) { testTransfers(t, b, 12) })
	bothWays(t, "transfers leave no trace of their own", testTransfersLeaveNoTrace)
}

const skewRounds = 8

// takeFromPair takes 100 from the first account, if the two together have that much.
func takeFromPair(accounts []*Account) error {
	if accounts[0].Balance+accounts[1].Balance < 100 {
		return errRefused
	}
	accounts[0].Balance -= 100
	accounts[1] = nil
	return nil
}

// race makes one call on each instance, to an account of its own and to that of the next.
// All have read before any commits. It returns how many committed.
func race(t *testing.T, instances []teller, ids []string, change func([]*Account) error) int {
	meet := meeting(len(instances))
	return succeeded(t, together(len(instances), func(i int) error {
		return errorOf(instances[i](func(ctx context.Context, accounts []*Account) error {
			meet(ctx, i)
			return change(accounts)
		}, ids[i], ids[(i+1)%len(ids)]))
	}), errRefused)
}

func names(prefix string, n int) (ids []string) {
	for i := range n {
		ids = append(ids, fmt.Sprintf("%s-%d", prefix, i))
	}
	return ids
}

func testSkewOverReads(t *testing.T, b *bank) {
	instances := b.instances(2)
	for _, round := range names("read", skewRounds) {
		ids := names(round, 2)
		b.seed(50, ids...)
		require.Equal(t, 1, race(t, instances, ids, takeFromPair))
		require.Zero(t, b.stored(ids[0]).Balance+b.stored(ids[1]).Balance)
	}
}

// claim marks the first account, unless the second is marked.
func claim(accounts []*Account) error {
	if accounts[1].Balance != 0 {
		return errRefused
	}
	accounts[0].Balance, accounts[1] = 1, nil
	return nil
}

func testSkewOverMissing(t *testing.T, b *bank) {
	b.associated = true
	instances := b.instances(2)
	for done, round := range names("missing", skewRounds) {
		require.Equal(t, 1, race(t, instances, names(round, 2), claim))
		require.Equal(t, done+1, count(t, b.plain))
	}
}

func testSkewInARing(t *testing.T, b *bank) {
	instances := b.instances(3)
	for _, round := range names("ring", skewRounds) {
		ids := names(round, 3)
		b.seed(0, ids...)
		require.Contains(t, []int{1, 2}, race(t, instances, ids, claim))
	}
}

func testSkewOnOneInstance(t *testing.T, b *bank) {
	const pairs = 100
	ids, call := names("a", 2*pairs), b.instance()
	b.seed(50, ids...)
	errs := together(len(ids), func(i int) error {
		return errorOf(call(func(_ context.Context, accounts []*Account) error { return takeFromPair(accounts) }, ids[i], ids[i^1]))
	})
	for pair := range slices.Chunk(errs, 2) {
		require.Equal(t, 1, succeeded(t, pair, errRefused))
	}
}

// A transfer commits between a call's two reads, so its first run sees a total that never was.
func testHalfOfATransfer(t *testing.T) {
	s := newShop(t, Account{ID: "a", Balance: 100}, Account{ID: "b"})
	for where, mover := range map[string]*shop{"on the same instance": s, "on another instance": s.another()} {
		for ending, end := range map[string]func(context.Context, int64) (int64, error){
			"a reply": func(_ context.Context, total int64) (int64, error) { return total, nil },
			"a reply that is discarded": func(ctx context.Context, total int64) (int64, error) {
				operation.Discard(ctx)
				return total, nil
			},
			"a refusal": func(_ context.Context, total int64) (int64, error) {
				if total != 100 {
					return 0, errRefused
				}
				return total, nil
			},
		} {
			move := sync.OnceValue(func() error {
				return mover.try(func(ctx context.Context) error {
					return errors.Join(mover.deposit(ctx, "a", -1), mover.deposit(ctx, "b", 1))
				})
			})
			total, err := ask(s, chain.New(), func(ctx context.Context) (int64, error) {
				a := must(s.accounts.Get(ctx, "a"))
				inside.NoError(move())
				return end(ctx, a.Balance+must(s.accounts.Get(ctx, "b")).Balance)
			})
			assert.NoError(t, err, "%s, with a transfer %s", ending, where)
			assert.EqualValues(t, 100, total, "%s, with a transfer %s", ending, where)
		}
	}
}
