package tracked_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

func TestACallSeesItsOwnChanges(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a", Balance: 1}, Account{ID: "b", Balance: 2}, Account{ID: "c", Balance: 3, Owner: "old"})
	again := track[Account](s, s.db.Collection(s.plain.Name()))
	s.commit(func(ctx context.Context) {
		a := must(s.accounts.Get(ctx, "a"))
		a.Balance = 10
		inside.Same(a, must(s.accounts.Get(ctx, "a")))
		inside.Same(a, must(again.Get(ctx, "a")), "through a second Track of the collection")

		inside.NoError(s.accounts.Delete(ctx, "b"))
		inside.ErrorIs(errorOf(s.accounts.Get(ctx, "b")), inbox.ErrNotFound)
		inside.ErrorIs(s.accounts.Delete(ctx, "b"), inbox.ErrNotFound)

		inside.NoError(s.accounts.Delete(ctx, "c"))
		inside.NoError(s.accounts.Insert(ctx, &Account{ID: "c", Balance: 30}))

		inside.ErrorIs(errorOf(s.accounts.Get(ctx, "d")), inbox.ErrNotFound)
		d := &Account{ID: "d"}
		inside.NoError(s.accounts.Insert(ctx, d))
		inside.Same(d, must(s.accounts.Get(ctx, "d")))
		d.Balance = 40

		inside.NoError(s.accounts.Insert(ctx, &Account{ID: "e"}))
		inside.NoError(s.accounts.Delete(ctx, "e"))

		many := must(s.accounts.GetMany(ctx, []string{"d", "b", "a", "e", "a"}))
		inside.True(slices.Equal([]*Account{d, nil, a, nil, a}, many), "GetMany gave %v", many)
		inside.Empty(must(s.accounts.GetMany(ctx, []string{})))
	})
	require.Equal(t, 3, count(t, s.plain))
	for _, want := range []Account{{ID: "a", Balance: 10}, {ID: "c", Balance: 30}, {ID: "d", Balance: 40}} {
		require.Equal(t, want, read[Account](t, s.plain, want.ID))
	}
}

func TestOneDocumentUnderTwoTypesLosesNoChange(t *testing.T) {
	t.Parallel()
	type Named struct {
		ID    string `bson:"_id"`
		Owner string `bson:"owner"`
	}
	s := newShop(t, Account{ID: "a"})
	named := track[Named](s, s.plain)
	err := s.try(func(ctx context.Context) error {
		inside.NoError(s.deposit(ctx, "a", 1))
		account, err := named.Get(ctx, "a")
		if err == nil {
			account.Owner = "ann"
		}
		return err
	})
	want := Account{ID: "a", Balance: 1, Owner: "ann"}
	if err != nil {
		require.ErrorContains(t, err, "another type")
		want = Account{ID: "a"}
	}
	require.Equal(t, want, read[Account](t, s.plain, "a"))
}

func TestGoroutinesOfACallShareItsDocuments(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "shared"})
	ids := names("own", 16)
	s.commit(func(ctx context.Context) {
		shared := make([]*Account, len(ids))
		inside.NoError(errors.Join(together(len(ids), func(i int) (err error) {
			shared[i], err = s.accounts.Get(ctx, "shared")
			return errors.Join(err, s.accounts.Insert(ctx, &Account{ID: ids[i]}))
		})...))
		inside.Len(slices.Compact(shared), 1)
	})
	require.Equal(t, 1+len(ids), count(t, s.plain))
}

func TestPeekIsACopyThatGuardsNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a"}, Account{ID: "settings", Balance: 5})
	runs := 0
	s.commit(func(ctx context.Context) {
		runs++
		settings := must(s.accounts.Peek(ctx, "settings"))
		inside.NoError(s.deposit(ctx, "a", settings.Balance))
		settings.Owner = "not stored"
		must(s.plain.UpdateByID(t.Context(), "settings", bson.M{"$inc": bson.M{"balance": 1}}))
		inside.ErrorIs(errorOf(s.accounts.Peek(ctx, "missing")), inbox.ErrNotFound)
	})
	require.Equal(t, 1, runs)
	require.EqualValues(t, 5, s.balance("a"))
	require.Equal(t, Account{ID: "settings", Balance: 6}, read[Account](t, s.plain, "settings"))
	s.commit(func(ctx context.Context) { inside.EqualValues(6, must(s.accounts.Peek(ctx, "settings")).Balance) })
}

func TestDocumentsAreOfNoUseOutsideTheirCall(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a"})
	var kept context.Context
	var pointer *Account
	s.commit(func(ctx context.Context) {
		kept, pointer = context.WithoutCancel(ctx), must(s.accounts.Get(ctx, "a"))
		pointer.Balance++
	})
	pointer.Balance = 1000
	for _, ctx := range []context.Context{t.Context(), kept} {
		for i, err := range []error{
			errorOf(s.accounts.Get(ctx, "a")),
			errorOf(s.accounts.GetMany(ctx, []string{"a"})),
			errorOf(s.accounts.FindOne(ctx, bson.M{})),
			errorOf(s.accounts.Find(ctx, bson.M{}, nil, 1)),
			errorOf(s.accounts.Peek(ctx, "a")),
			s.accounts.Insert(ctx, &Account{ID: "b"}),
			s.accounts.Delete(ctx, "a"),
		} {
			require.ErrorIs(t, err, inbox.ErrNoCall, "method %d", i)
		}
	}
	s.commit(func(ctx context.Context) { inside.NoError(s.deposit(ctx, "a", 1)) })
	require.EqualValues(t, 2, s.balance("a"))
	require.Equal(t, 1, count(t, s.plain))
}

func TestACollectionOfAnotherClientIsRefusedInACall(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a"})
	elsewhere := openShop(t, oncetest.Connect(t, s.db), inbox.Config{})
	require.Error(t, s.try(func(ctx context.Context) error { return elsewhere.deposit(ctx, "a", 1) }))
	require.Zero(t, s.balance("a"))
}
