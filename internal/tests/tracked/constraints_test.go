package tracked_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/oncetest"
)

// constrainedShop has a unique index on the owner, and a validator that forbids an overdraft.
func constrainedShop(t *testing.T, accounts ...Account) *shop {
	db := oncetest.Database(t)
	root := admin.Of(t, db)
	require.NoError(t, root.CreateCollection(t.Context(), "accounts", options.CreateCollection().SetValidator(bson.M{"balance": bson.M{"$gte": 0}})))
	require.NoError(t, errorOf(root.Collection("accounts").Indexes().CreateOne(t.Context(),
		mongo.IndexModel{Keys: bson.M{"owner": 1}, Options: options.Index().SetName("one_each").SetUnique(true).SetSparse(true)})))
	s := openShop(t, db, inbox.Config{})
	insert(t, s.plain, accounts...)
	return s
}

// atOnce makes calls whose first runs all end together, so that they share transactions.
func (s *shop) atOnce(n int, callback func(ctx context.Context, i int) error) []error {
	meet := meeting(n)
	return together(n, func(i int) error {
		return s.try(func(ctx context.Context) error {
			defer meet(ctx, i)
			return callback(ctx, i)
		})
	})
}

func TestAUniqueClashIsOneCallsOwn(t *testing.T) {
	t.Parallel()
	for name, account := range map[string]func(i int) *Account{
		"on an index": func(i int) *Account { return &Account{ID: fmt.Sprint(i), Owner: fmt.Sprint(i / 2)} },
		"on the key":  func(i int) *Account { return &Account{ID: fmt.Sprint(i / 2)} },
	} {
		t.Run(name, func(t *testing.T) {
			const pairs = 20
			s := constrainedShop(t, Account{ID: "opened"})
			errs := s.atOnce(2*pairs, func(ctx context.Context, i int) error {
				return errors.Join(s.deposit(ctx, "opened", 1), s.accounts.Insert(ctx, account(i)))
			})
			for pair := range slices.Chunk(errs, 2) {
				require.Equal(t, 1, succeeded(t, pair, inbox.ErrUnique))
			}
			require.EqualValues(t, pairs, s.balance("opened"))
			require.Equal(t, 1+pairs, count(t, s.plain))
			require.Equal(t, pairs, s.records())
		})
	}
}

func TestAUniqueClashNamesItsIndex(t *testing.T) {
	t.Parallel()
	s := constrainedShop(t, Account{ID: "a", Owner: "ann"}, Account{ID: "b", Owner: "bob"})
	err := s.try(func(ctx context.Context) error { must(s.accounts.Get(ctx, "b")).Owner = "ann"; return nil })
	require.ErrorIs(t, err, inbox.ErrUnique)
	require.ErrorContains(t, err, "one_each")
}

func TestAUniqueValueCanBeHandedOnInOneCall(t *testing.T) {
	t.Parallel()
	s := constrainedShop(t, Account{ID: "m", Owner: "ann"})
	// The new keys sort before and after the old ones, so that no order of writing by key passes by luck.
	s.commit(func(ctx context.Context) {
		inside.NoError(s.accounts.Delete(ctx, "m"))
		inside.NoError(s.accounts.Insert(ctx, &Account{ID: "a", Owner: "ann"}))
	})
	s.commit(func(ctx context.Context) {
		must(s.accounts.Get(ctx, "a")).Owner = ""
		inside.NoError(s.accounts.Insert(ctx, &Account{ID: "z", Owner: "ann"}))
	})
	for _, move := range [][2]string{{"z", "a"}, {"a", "z"}} {
		s.commit(func(ctx context.Context) {
			must(s.accounts.Get(ctx, move[0])).Owner = ""
			must(s.accounts.Get(ctx, move[1])).Owner = "ann"
		})
	}
	require.Equal(t, "ann", read[Account](t, s.plain, "z").Owner)
}

func TestAValidatorsRefusalIsOneCallsOwn(t *testing.T) {
	t.Parallel()
	const calls = 40
	s := constrainedShop(t, Account{ID: "opened"})
	errs := s.atOnce(calls, func(ctx context.Context, i int) error {
		return errors.Join(s.deposit(ctx, "opened", 1), s.accounts.Insert(ctx, &Account{ID: fmt.Sprint(i), Balance: int64(i%4 - 1)}))
	})
	for i, err := range errs {
		if i%4 == 0 {
			require.ErrorContains(t, err, "validat")
		} else {
			require.NoError(t, err)
		}
	}
	require.EqualValues(t, calls*3/4, s.balance("opened"))
	require.Equal(t, calls*3/4, s.records())
}

// A later call of the group repairs what an earlier one broke, so the state at the end of the group would pass.
func TestConstraintsHoldForEveryStateWithinAGroup(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*Account){
		"a validator":    func(a *Account) { a.Balance = -1 },
		"a unique index": func(a *Account) { a.Owner = "ann" },
	} {
		t.Run(name, func(t *testing.T) {
			const calls = 40
			s := constrainedShop(t, Account{ID: "hot"}, Account{ID: "a", Owner: "ann"})
			for i, err := range s.atOnce(calls, func(ctx context.Context, i int) error {
				hot := must(s.accounts.Get(ctx, "hot"))
				if *hot = (Account{ID: "hot", Moves: hot.Moves + 1}); i%4 == 0 {
					spoil(hot)
				}
				return nil
			}) {
				require.Equal(t, i%4 == 0, err != nil, "call %d returned %v", i, err)
			}
			require.Equal(t, Account{ID: "hot", Moves: calls * 3 / 4}, read[Account](t, s.plain, "hot"))
		})
	}
}

func TestTrackRefusesWhatCannotKeepThePromises(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	root, create := admin.Of(t, s.db), options.CreateCollection
	require.NoError(t, errors.Join(
		root.CreateView(t.Context(), "one", "accounts", mongo.Pipeline{}),
		root.CreateCollection(t.Context(), "two", create().SetCapped(true).SetSizeInBytes(4096)),
		root.CreateCollection(t.Context(), "three", create().SetTimeSeriesOptions(options.TimeSeries().SetTimeField("at"))),
		root.CreateCollection(t.Context(), "four", create().SetCollation(&options.Collation{Locale: "en", Strength: 2}))))
	for reason, collection := range map[string]*mongo.Collection{
		"view":       s.db.Collection("one"),
		"capped":     s.db.Collection("two"),
		"timeseries": s.db.Collection("three"),
		"collation":  s.db.Collection("four"),
		"client":     oncetest.Connect(t, s.db).Collection("five"),
	} {
		_, err := inbox.Track[Account](t.Context(), s.box, collection)
		require.ErrorIs(t, err, inbox.ErrUntrackable, reason)
		require.ErrorContains(t, err, collection.Name())
		require.ErrorContains(t, err, reason)
	}
	require.Error(t, errorOf(inbox.Track[Account](t.Context(), s.box, nil)))
	require.Error(t, errorOf(inbox.Track[Account](t.Context(), nil, s.plain)))
	require.Error(t, errorOf(inbox.Track[int](t.Context(), s.box, s.plain)), "a number is no document")
}

func TestACollectionMayBeDroppedWhileItIsTracked(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a", Balance: 100})
	s.commit(func(ctx context.Context) { inside.NoError(s.deposit(ctx, "a", 1)) })
	require.NoError(t, admin.Of(t, s.db).Collection(s.plain.Name()).Drop(t.Context()))
	s.commit(func(ctx context.Context) {
		inside.ErrorIs(s.deposit(ctx, "a", 1), inbox.ErrNotFound)
		inside.NoError(s.accounts.Insert(ctx, &Account{ID: "a", Balance: 1}))
	})
	require.EqualValues(t, 1, s.balance("a"))
}

// A transaction allows none of these settings.
func TestACollectionsOwnConcernsAreOverridden(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a"})
	careless := track[Account](s, s.db.Collection(s.plain.Name(), options.Collection().
		SetWriteConcern(writeconcern.Unacknowledged()).SetReadConcern(readconcern.Available()).SetReadPreference(readpref.Secondary())))
	s.commit(func(ctx context.Context) {
		must(careless.Get(ctx, "a")).Balance++
		must(careless.FindOne(ctx, inCredit)).Balance++
	})
	require.EqualValues(t, 2, s.balance("a"))
}
