package tracked_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/operation"
)

func TestAManifestHandlerCommitsTrackedDocumentsWithItsEntry(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "fees"})
	b := newBank(t, s.db, true)
	b.seed(30, "a", "b")
	instances := b.instances(2)
	errs := together(100, func(i int) error {
		return errorOf(instances[i%2](func(ctx context.Context, accounts []*Account) error {
			if err := s.deposit(ctx, "fees", 1); err != nil {
				return err
			}
			if accounts[0].Balance--; accounts[0].Balance < 0 {
				return errRefused
			}
			return s.accounts.Insert(ctx, &Account{ID: fmt.Sprint("receipt", i)})
		}, []string{"a", "b"}[i/2%2]))
	})
	require.Equal(t, 60, succeeded(t, errs, errRefused))
	require.EqualValues(t, 60, s.balance("fees"))
	require.Equal(t, 61, count(t, s.plain))
	require.Zero(t, b.stored("a").Balance+b.stored("b").Balance)
}

// The operation is not declared, so it has the default of `concurrency: none`.
func TestQuickHandlersOnOneInstanceDoNotRaceOverATrackedDocument(t *testing.T) {
	t.Parallel()
	const calls, rounds = 20, 10
	s := newShop(t, Account{ID: "fees"})
	component := newBank(t, s.db, true).component()
	open := operation.Transition(component, "open", func(ctx context.Context, _ *Account, _ struct{}) (bool, error) {
		return true, s.deposit(ctx, "fees", 1)
	})
	eventtest.Start(t, component)
	for range rounds {
		allSucceed(t, together(calls, func(int) error { return errorOf(open.Call(t.Context(), operation.Request{}, struct{}{})) }))
	}
	require.EqualValues(t, calls*rounds, s.balance("fees"))
}

// Each call holds the entry that the other kind of call wants as a tracked document.
func TestHandlersThatTrackEachOthersEntriesFinish(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	b := newBank(t, s.db, true)
	ids := []string{"a", "b"}
	b.seed(0, ids...)
	call, entries := b.instance(), track[Account](s, b.plain)
	allSucceed(t, together(60, func(i int) error {
		return errorOf(call(func(ctx context.Context, accounts []*Account) error {
			other, err := entries.Get(ctx, ids[1-i%2])
			if err == nil {
				accounts[0].Balance++
				other.Moves++
			}
			return err
		}, ids[i%2]))
	}))
	for _, id := range ids {
		require.Equal(t, Account{ID: id, Balance: 30, Moves: 30}, b.stored(id))
	}
}

func TestEveryKindOfHandlerCommitsTrackedChangesOrFails(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	b := newBank(t, s.db, true)
	b.seed(0, "a")
	open := func(ctx context.Context, id string) (bool, error) {
		return true, s.accounts.Insert(ctx, &Account{ID: id})
	}
	c := b.component()
	entry := operation.Request{Entry: "a"}
	cases := map[string]struct {
		operation *operation.Operation[string, bool]
		request   operation.Request
		writes    bool
	}{
		"a transition that leaves its entry alone": {operation.Transition(c, "one", func(ctx context.Context, _ *Account, id string) (bool, error) {
			return open(ctx, id)
		}), entry, true},
		"a transition that only reads its entries": {operation.TransitionOfEntries(c, "many", func(ctx context.Context, all []*Account, id string) (bool, error) {
			clear(all)
			return open(ctx, id)
		}), operation.Request{Entries: []string{"a"}}, true},
		"an assignment": {operation.Assignment(c, "label", func(ctx context.Context, set *map[string]any, id string) (*bool, error) {
			(*set)["owner"] = "ann"
			return new(true), errorOf(open(ctx, id))
		}), entry, true},
		"an effect": {operation.Effect(c, "touch", func(ctx context.Context, _ *Account, id string) (bool, error) {
			return open(ctx, id)
		}), entry, true},
		"a stateless effect": {operation.StatelessEffect(c, "notify", open), operation.Request{}, true},
		"an observation": {operation.Observation(c, "look", func(ctx context.Context, _ *Account, id string) (bool, error) {
			return open(ctx, id)
		}), entry, false},
		"a computation": {operation.Computation(c, "compute", open), operation.Request{}, false},
	}
	eventtest.Start(t, c)
	for name, c := range cases {
		c.request.ID = chain.New()
		_, err := c.operation.Call(t.Context(), c.request, name)
		assert.Equal(t, c.writes, err == nil, "%s returned %v", name, err)
		assert.Equal(t, c.writes, s.plain.FindOne(t.Context(), byID(name)).Err() == nil, "whether %s wrote", name)
	}
}

func TestACallMadeFromACallbackCommitsByItself(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "parent"}, Account{ID: "child"})
	component := newBank(t, s.db, true).component()
	child := operation.Transition(component, "create", func(ctx context.Context, _ *Account, _ struct{}) (bool, error) {
		return true, s.deposit(ctx, "child", 1)
	})
	eventtest.Start(t, component)
	const calls = 20
	errs := together(calls, func(i int) error {
		return s.try(func(ctx context.Context) error {
			inside.NoError(s.deposit(ctx, "parent", 1))
			must(child.Call(ctx, operation.Request{}, struct{}{}))
			if i%2 == 0 {
				return errRefused
			}
			return nil
		})
	})
	require.Equal(t, calls/2, succeeded(t, errs, errRefused))
	require.Equal(t, []int64{calls / 2, calls}, []int64{s.balance("parent"), s.balance("child")})
}

// The rerun of a parent finds its child recorded, so the two do not conflict for ever.
func TestACallbackMayCallAnOperationThatChangesItsOwnDocument(t *testing.T) {
	t.Parallel()
	const calls = 8
	s := newShop(t, Account{ID: "hot"})
	component := newBank(t, s.db, true).component()
	child := operation.Transition(component, "create", func(ctx context.Context, _ *Account, _ struct{}) (bool, error) {
		return true, s.deposit(ctx, "hot", 100)
	})
	eventtest.Start(t, component)
	allSucceed(t, together(calls, func(int) error {
		return s.try(func(ctx context.Context) error {
			inside.NoError(s.deposit(ctx, "hot", 1))
			return errorOf(child.Call(ctx, operation.Request{}, struct{}{}))
		})
	}))
	require.EqualValues(t, calls*101, s.balance("hot"))
}
