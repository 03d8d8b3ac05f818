package tracked_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
)

const mebibyte = 1 << 20

// refusedAsTooLarge requires that a call is refused without being run again, and that it writes nothing.
func (s *shop) refusedAsTooLarge(name string, callback func(context.Context) error) {
	s.t.Helper()
	runs, records := 0, s.records()
	assert.ErrorIs(s.t, s.try(func(ctx context.Context) error { runs++; return callback(ctx) }), inbox.ErrTooLarge, name)
	assert.Equal(s.t, 1, runs, name)
	assert.Equal(s.t, records, s.records(), name)
}

func TestTheDocumentsOfACallAreLimited(t *testing.T) {
	s, ids := newShop(t), names("a", inbox.MaxDocuments+1)
	insertAll := func(ctx context.Context, ids []string) (err error) {
		for i := 0; i < len(ids) && err == nil; i++ {
			err = s.accounts.Insert(ctx, &Account{ID: ids[i]})
		}
		return err
	}
	s.refusedAsTooLarge("inserts", func(ctx context.Context) error { return insertAll(ctx, ids) })
	s.refusedAsTooLarge("missing documents", func(ctx context.Context) error { return errorOf(s.accounts.GetMany(ctx, ids)) })

	s.commit(func(ctx context.Context) { inside.NoError(insertAll(ctx, ids[1:])) })
	s.commit(func(ctx context.Context) {
		for _, account := range must(s.accounts.GetMany(ctx, ids[1:])) {
			account.Balance++
		}
		inside.NoError(s.deposit(ctx, ids[1], 1), "a document counts once")
	})
	require.Equal(t, []int64{2, 1}, []int64{s.balance(ids[1]), s.balance(ids[inbox.MaxDocuments])})

	insert(t, s.plain, Account{ID: ids[0]})
	s.refusedAsTooLarge("one more", func(ctx context.Context) error {
		must(s.accounts.GetMany(ctx, ids[1:]))
		return s.deposit(ctx, ids[0], 1)
	})
	s.refusedAsTooLarge("a find", func(ctx context.Context) error { return errorOf(s.accounts.Find(ctx, bson.M{}, nil, len(ids))) })
}

func TestTheBytesOfACallAreLimited(t *testing.T) {
	const size = 8 * mebibyte
	s, ids := newShop(t), names("large", inbox.MaxBytes/size+1)
	for _, id := range ids {
		insert(t, s.plain, Account{ID: id, Owner: strings.Repeat("x", size-1024)})
	}
	s.refusedAsTooLarge("GetMany", func(ctx context.Context) error { return errorOf(s.accounts.GetMany(ctx, ids)) })
	s.refusedAsTooLarge("Find", func(ctx context.Context) error { return errorOf(s.accounts.Find(ctx, bson.M{}, nil, len(ids))) })
	s.refusedAsTooLarge("Get", func(ctx context.Context) (err error) {
		for i := 0; i < len(ids) && err == nil; i++ {
			err = s.deposit(ctx, ids[i], 1)
		}
		return err
	})
	s.commit(func(ctx context.Context) { must(s.accounts.GetMany(ctx, ids[1:]))[0].Balance++ })
	require.EqualValues(t, 1, s.balance(ids[1]))

	s.refusedAsTooLarge("a document that grows past MongoDB's limit", func(ctx context.Context) error {
		must(s.accounts.Get(ctx, ids[0])).Owner = strings.Repeat("x", 16*mebibyte)
		return nil
	})
	s.refusedAsTooLarge("a new document past MongoDB's limit", func(ctx context.Context) error {
		return s.accounts.Insert(ctx, &Account{ID: "new", Owner: strings.Repeat("x", 16*mebibyte)})
	})
}

// The old and the new text together would not fit in one command.
func TestALargeDocumentCanBeRewritten(t *testing.T) {
	const size = 12 * mebibyte
	s := newShop(t, Account{ID: "a", Owner: strings.Repeat("x", size)})
	s.commit(func(ctx context.Context) { must(s.accounts.Get(ctx, "a")).Owner = strings.Repeat("y", size) })
	require.Equal(t, size, strings.Count(read[Account](t, s.plain, "a").Owner, "y"))
}
