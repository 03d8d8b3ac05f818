package tracked_test

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
)

// increment adds to a balance with the driver.
func (s *shop) increment(ctx context.Context, id string, cents int64) error {
	return errorOf(s.plain.UpdateByID(ctx, id, bson.M{"$inc": bson.M{"balance": cents}}))
}

func TestTheDriverAndTrackedDocumentsCommitTogether(t *testing.T) {
	t.Parallel()
	for name, callback := range map[string]func(context.Context, *shop) error{
		"the driver first": func(ctx context.Context, s *shop) error {
			return errors.Join(s.increment(ctx, "a", 1), s.deposit(ctx, "b", 1))
		},
		"the driver last": func(ctx context.Context, s *shop) error {
			return errors.Join(s.deposit(ctx, "b", 1), s.increment(ctx, "a", 1))
		},
		"the driver between a read and its change": func(ctx context.Context, s *shop) error {
			b := must(s.accounts.Get(ctx, "b"))
			err := s.increment(ctx, "a", 1)
			b.Balance++
			return err
		},
		"the driver changes a document that was only read": func(ctx context.Context, s *shop) error {
			a := must(s.accounts.Get(ctx, "a"))
			return errors.Join(errorOf(s.plain.UpdateByID(ctx, "a", bson.M{"$set": bson.M{"balance": a.Balance + 1}})), s.deposit(ctx, "b", 1))
		},
	} {
		t.Run(name, func(t *testing.T) {
			const calls = 24
			s := newShop(t, Account{ID: "a"}, Account{ID: "b"})
			instances := []*shop{s, s.another()}
			// A third of the calls refuse, and a third keep both documents busy with tracked changes alone.
			errs := together(calls, func(i int) error {
				s := instances[i%2]
				return s.try(func(ctx context.Context) error {
					switch i % 3 {
					case 0:
						return cmp.Or(callback(ctx, s), errRefused)
					case 1:
						return errors.Join(s.deposit(ctx, "a", 1), s.deposit(ctx, "b", 1))
					}
					return callback(ctx, s)
				})
			})
			const committed = calls * 2 / 3
			require.Equal(t, committed, succeeded(t, errs, errRefused))
			require.Equal(t, []int64{committed, committed}, []int64{s.balance("a"), s.balance("b")})
			require.Equal(t, committed, s.records())
		})
	}
}

func TestTrackedReadsSeeWhatTheDriverWroteInTheCall(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "changed"}, Account{ID: "deleted"})
	s.commit(func(ctx context.Context) {
		inside.NoError(s.increment(ctx, "changed", 1))
		must(s.plain.InsertOne(ctx, Account{ID: "inserted", Balance: 2}))
		must(s.plain.DeleteOne(ctx, byID("deleted")))
		inside.Equal([]*Account{{ID: "changed", Balance: 1}, {ID: "inserted", Balance: 2}, nil},
			must(s.accounts.GetMany(ctx, []string{"changed", "inserted", "deleted"})))
		inside.Equal([]string{"inserted", "changed"}, idsOf(must(s.accounts.Find(ctx, inCredit, byBalance, 5))))
	})
	require.EqualValues(t, 1, s.balance("changed"))
}

func TestADocumentChangedBothWaysIsRightOrRefused(t *testing.T) {
	t.Parallel()
	// Each account starts with a balance of 100. A nil result means that it ends up deleted.
	for name, c := range map[string]struct {
		callback func(ctx context.Context, s *shop) error
		want     *Account
	}{
		"the driver, then the pointer": {func(ctx context.Context, s *shop) error {
			return errors.Join(s.increment(ctx, "a", 1), s.deposit(ctx, "a", 10))
		}, &Account{ID: "a", Balance: 111}},
		"the pointer, then the driver": {func(ctx context.Context, s *shop) error {
			return errors.Join(s.deposit(ctx, "a", 10), s.increment(ctx, "a", 1))
		}, &Account{ID: "a", Balance: 111}},
		"the same change both ways": {func(ctx context.Context, s *shop) error {
			return errors.Join(s.deposit(ctx, "a", 1), s.increment(ctx, "a", 1))
		}, &Account{ID: "a", Balance: 102}},
		"the driver between two gets": {func(ctx context.Context, s *shop) error {
			return errors.Join(s.deposit(ctx, "a", 0), s.increment(ctx, "a", 1), s.deposit(ctx, "a", 10))
		}, &Account{ID: "a", Balance: 111}},
		"different fields": {func(ctx context.Context, s *shop) error {
			must(s.accounts.Get(ctx, "a")).Owner = "ann"
			return s.increment(ctx, "a", 1)
		}, &Account{ID: "a", Balance: 101, Owner: "ann"}},
		"the pointer, then the driver deletes": {func(ctx context.Context, s *shop) error {
			return errors.Join(s.deposit(ctx, "a", 10), errorOf(s.plain.DeleteOne(ctx, byID("a"))))
		}, nil},
		"a tracked delete, then the driver": {func(ctx context.Context, s *shop) error {
			return errors.Join(s.accounts.Delete(ctx, "a"), s.increment(ctx, "a", 1))
		}, nil},
		"a tracked replacement, then the driver": {func(ctx context.Context, s *shop) error {
			return errors.Join(s.accounts.Delete(ctx, "a"), s.accounts.Insert(ctx, &Account{ID: "a", Balance: 10}), s.increment(ctx, "a", 1))
		}, &Account{ID: "a", Balance: 11}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, Account{ID: "a", Balance: 100})
			runs := 0
			if err := s.try(func(ctx context.Context) error { runs++; return c.callback(ctx, s) }); err != nil {
				require.ErrorIs(t, err, inbox.ErrChangedTwice)
				c.want = &Account{ID: "a", Balance: 100}
			}
			require.Less(t, runs, 5, "the call was taken to conflict with itself")
			if c.want == nil {
				require.Zero(t, count(t, s.plain))
			} else {
				require.Equal(t, *c.want, read[Account](t, s.plain, "a"))
			}
		})
	}
}

func TestTheDriversChangeOfATrackedInsertIsNotLost(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	err := s.try(func(ctx context.Context) error {
		return errors.Join(s.accounts.Insert(ctx, &Account{ID: "a", Balance: 10}), s.increment(ctx, "a", 1))
	})
	if err != nil {
		require.ErrorIs(t, err, inbox.ErrChangedTwice)
		require.Zero(t, count(t, s.plain))
	} else {
		require.EqualValues(t, 11, s.balance("a"))
	}
}

func TestAnotherProgramsWriteIsNotTakenForTheCallsOwn(t *testing.T) {
	t.Parallel()
	for _, beforeTheDriver := range []bool{true, false} {
		s := newShop(t, Account{ID: "a"}, Account{ID: "b"})
		topUp := sync.OnceValue(func() error { return s.increment(t.Context(), "a", 100) })
		s.commit(func(ctx context.Context) {
			inside.NoError(s.deposit(ctx, "a", 1))
			if beforeTheDriver {
				inside.NoError(topUp())
			}
			inside.NoError(s.increment(ctx, "b", 1))
			// The call may hold the document by now, in which case this write waits for its commit.
			go topUp() //nolint:errcheck // checked below
		})
		require.NoError(t, topUp())
		require.Equal(t, []int64{101, 1}, []int64{s.balance("a"), s.balance("b")})
	}
}

func TestWriteSkewIsFoundWhenTheDriverWrites(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	instances := []*shop{s, s.another()}
	for round, prefix := range names("pair", skewRounds) {
		ids, meet := names(prefix, 2), meeting(2)
		insert(t, s.plain, Account{ID: ids[0], Balance: 50}, Account{ID: ids[1], Balance: 50})
		require.Equal(t, 1, succeeded(t, together(2, func(i int) error {
			s := instances[i]
			return s.try(func(ctx context.Context) error {
				pair := must(s.accounts.GetMany(ctx, ids))
				if pair[0].Balance+pair[1].Balance < 100 {
					return errRefused
				}
				defer meet(ctx, i)
				// In every other round, only one of the two calls uses the driver.
				if i == 0 && round%2 == 0 {
					return s.deposit(ctx, ids[i], -100)
				}
				return s.increment(ctx, ids[i], -100)
			})
		}), errRefused), "round %d", round)
	}
}
