package engine

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/testkit/memstore"
)

// laggingStore is like a mongos that has not heard of a write: its first transaction is one that began earlier.
type laggingStore struct {
	memstore.Store
	old store.Transaction
}

func (s *laggingStore) Lags() bool { return true }

func (s *laggingStore) Begin(ctx context.Context, current []store.Key) (store.Transaction, error) {
	if old := s.old; old != nil {
		s.old = nil
		return old, nil
	}
	return s.Store.Begin(ctx, current)
}

func TestAReadInAnOwnTransactionSeesAWriteThatTheSnapshotLacked(t *testing.T) {
	ctx, key := t.Context(), store.StringKey("db.things", "a")
	current := memstore.Store{Database: memstore.NewDatabase(nil)}
	old, err := current.Begin(ctx, nil)
	require.NoError(t, err)
	_, err = old.Read(ctx, []store.Key{key})
	require.NoError(t, err)
	require.NoError(t, rewrite(New(current, store.NewTasks(), new(tally)), Request{}, "a", 0, func() {}))

	var seen []bson.Raw
	e := New(&laggingStore{current, old}, store.NewTasks(), new(tally))
	outcome, err := e.Execute(ctx, Request{}, func(ctx context.Context, a *Attempt) (*Work, error) {
		a.Lend(ctx, nil)
		docs, err := a.Get(ctx, key)
		seen = append(seen, docs...)
		return &Work{}, err
	})
	require.NoError(t, err)
	require.True(t, outcome.Committed)
	require.Len(t, seen, 2)
	require.Nil(t, seen[0])
	require.NotNil(t, seen[1])
}
