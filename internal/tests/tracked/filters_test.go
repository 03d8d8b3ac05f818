package tracked_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
)

var (
	inCredit  = bson.M{"balance": bson.M{"$gt": 0}}
	byBalance = bson.D{{Key: "balance", Value: -1}}
)

func idsOf(accounts []*Account) (ids []string) {
	for _, account := range accounts {
		ids = append(ids, account.ID)
	}
	return ids
}

func newRankedShop(t *testing.T) *shop {
	return newShop(t, Account{ID: "a", Balance: 10}, Account{ID: "b", Balance: 30}, Account{ID: "c", Balance: 20}, Account{ID: "d"})
}

func TestFindSortsLimitsAndTracks(t *testing.T) {
	t.Parallel()
	s := newRankedShop(t)
	s.commit(func(ctx context.Context) {
		inside.ErrorIs(errorOf(s.accounts.FindOne(ctx, bson.M{"owner": "nobody"})), inbox.ErrNotFound)
		inside.Empty(must(s.accounts.Find(ctx, bson.M{"owner": "nobody"}, nil, 5)))
		inside.ElementsMatch([]string{"a", "b", "c"}, idsOf(must(s.accounts.Find(ctx, inCredit, nil, 5))))
		found := must(s.accounts.Find(ctx, inCredit, byBalance, 2))
		inside.Equal([]string{"b", "c"}, idsOf(found))
		inside.Same(found[0], must(s.accounts.Get(ctx, "b")))
		inside.Same(found[1], must(s.accounts.FindOne(ctx, bson.M{"balance": 20})))
		found[1].Balance++
	})
	require.EqualValues(t, 21, s.balance("c"))
}

func TestFiltersSeeTheCallsOwnChanges(t *testing.T) {
	t.Parallel()
	s := newRankedShop(t)
	for name, c := range map[string]struct {
		change func(context.Context) error
		want   []string
	}{
		"one no longer matches": {func(ctx context.Context) error { return s.deposit(ctx, "b", -30) }, []string{"c", "a"}},
		"one has come to match": {func(ctx context.Context) error { return s.deposit(ctx, "d", 25) }, []string{"b", "d"}},
		"one has moved up":      {func(ctx context.Context) error { return s.deposit(ctx, "a", 90) }, []string{"a", "b"}},
		"one has moved down":    {func(ctx context.Context) error { return s.deposit(ctx, "b", -29) }, []string{"c", "a"}},
		"one is deleted":        {func(ctx context.Context) error { return s.accounts.Delete(ctx, "b") }, []string{"c", "a"}},
		"one is inserted":       {func(ctx context.Context) error { return s.accounts.Insert(ctx, &Account{ID: "e", Balance: 25}) }, []string{"b", "e"}},
	} {
		assert.ErrorIs(t, s.try(func(ctx context.Context) error {
			inside.NoError(c.change(ctx))
			found := must(s.accounts.Find(ctx, inCredit, byBalance, 2))
			inside.Equal(c.want, idsOf(found))
			for _, account := range found {
				inside.Same(account, must(s.accounts.FindOne(ctx, bson.M{"balance": account.Balance})))
			}
			return errRefused
		}), errRefused, name)
	}
}

func TestALoopOverFindOneEnds(t *testing.T) {
	t.Parallel()
	s := newRankedShop(t)
	s.commit(func(ctx context.Context) {
		for range 3 {
			account := must(s.accounts.FindOne(ctx, inCredit))
			inside.Positive(account.Balance)
			account.Balance = 0
		}
		inside.ErrorIs(errorOf(s.accounts.FindOne(ctx, inCredit)), inbox.ErrNotFound)
	})
	require.Zero(t, s.balance("a")+s.balance("b")+s.balance("c"))
}

func TestAFilterOnABusyDocumentHoldsInTheStateThatTheCallSees(t *testing.T) {
	t.Parallel()
	const seats = 100
	s := newShop(t, Account{ID: "hot", Balance: seats})
	instances := []*shop{s, s.another()}
	errs := together(seats+50, func(i int) error {
		s := instances[i%2]
		return s.try(func(ctx context.Context) error {
			account, err := s.accounts.FindOne(ctx, inCredit)
			if err != nil {
				return err
			}
			if account.Balance <= 0 {
				t.Errorf("the filter returned a balance of %d", account.Balance)
			}
			account.Balance--
			return nil
		})
	})
	require.Equal(t, seats, succeeded(t, errs, inbox.ErrNotFound))
	require.Zero(t, s.balance("hot"))
}

func TestEachWorkerClaimsAJobOfItsOwn(t *testing.T) {
	t.Parallel()
	const jobs = 40
	s := newShop(t)
	for _, id := range names("job", jobs) {
		insert(t, s.plain, Account{ID: id})
	}
	instances, workers, claimed := []*shop{s, s.another()}, names("worker", jobs), make([]string, jobs)
	allSucceed(t, together(jobs, func(i int) (err error) {
		s := instances[i%2]
		claimed[i], err = ask(s, chain.New(), func(ctx context.Context) (string, error) {
			job := must(s.accounts.FindOne(ctx, bson.M{"owner": nil}))
			job.Owner = workers[i]
			return job.ID, nil
		})
		return err
	}))
	for i, id := range claimed {
		require.Equal(t, workers[i], read[Account](t, s.plain, id).Owner)
	}
}

func TestADocumentThatStopsMatchingIsNotChanged(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a", Balance: 1})
	empty := sync.OnceValue(func() error {
		return errorOf(s.plain.UpdateByID(t.Context(), "a", bson.M{"$set": bson.M{"balance": 0}}))
	})
	require.ErrorIs(t, s.try(func(ctx context.Context) error {
		must(s.accounts.FindOne(ctx, inCredit)).Owner = "ann"
		return empty()
	}), inbox.ErrNotFound)
	require.Equal(t, Account{ID: "a"}, read[Account](t, s.plain, "a"))
}

func TestAFilterThatMongoDBRejectsIsTheCallsOwnError(t *testing.T) {
	t.Parallel()
	s := newRankedShop(t)
	err := s.try(func(ctx context.Context) error {
		return errorOf(s.accounts.FindOne(ctx, bson.M{"balance": bson.M{"$above": 1}}))
	})
	require.ErrorContains(t, err, "$above")
	require.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestFiltersMeanWhatTheyDoToMongoDB(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	insert(t, s.plain, parse(t, `{"_id": "a", "balance": 5, "owner": "Ann", "tags": [{"name": "vip"}]}`), parse(t, `{"_id": "b"}`))
	for _, filter := range []string{
		`{"tags": {"$elemMatch": {"name": "vip"}}}`, `{"owner": {"$regex": "^a", "$options": "i"}}`,
		`{"$expr": {"$gt": ["$balance", 4]}}`, `{"$or": [{"_id": "a"}, {"_id": "c"}]}`, `{"_id": {"$ne": "b"}}`,
	} {
		s.commit(func(ctx context.Context) {
			found := must(s.accounts.Find(ctx, parse(t, filter), nil, 5))
			inside.Equal([]string{"a"}, idsOf(found), filter)
			found[0].Moves++
			inside.Equal(found, must(s.accounts.Find(ctx, parse(t, filter), nil, 5)), "%s, after a change", filter)
		})
	}
}
