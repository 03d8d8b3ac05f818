package contract_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// lock tries for a while: a store may learn from its first try how to lock in a collection, and frees a lock in the background.
func (s subject) lock(namespace store.Namespace, docs ...bson.Raw) (tx store.Transaction, locked store.Documents) {
	s.Helper()
	require.Eventually(s, func() bool {
		var err error
		tx = s.begin()
		if locked, err = tx.Lock(s.Context(), keys(namespace, docs...)); err != nil {
			tx.Abort(s.Context(), err)
		}
		return err == nil
	}, time.Minute, time.Millisecond)
	return tx, locked
}

func TestALockKeepsWritersOutAndLeavesNothingBehind(t *testing.T) {
	missing, changed := doc(`{"_id": "missing"}`), doc(`{"_id": "b", "n": 2, "email": "y"}`)
	onBoth(t, func(s subject) {
		for _, namespace := range []store.Namespace{s.plain, s.strict} {
			s.commit(store.Insert(namespace, one), store.Insert(namespace, other))

			tx, locked := s.lock(namespace, one, other, missing)
			require.Equal(s, store.Documents{store.StoredKey(namespace, one): one, store.StoredKey(namespace, other): other}, locked)
			require.ErrorIs(s, s.try(store.Change(namespace, other, changed)), store.ErrWriteConflict)
			rival := s.begin()
			_, err := rival.Lock(s.Context(), keys(namespace, one))
			rival.Abort(s.Context(), err)
			require.ErrorIs(s, err, store.ErrWriteConflict)

			tx.Unlock()
			require.ErrorIs(s, s.try(store.Change(namespace, one, three)), store.ErrWriteConflict, "the lock lasts until the next command")
			require.NoError(s, s.finish(tx, compared(store.Change(namespace, one, two))))
			s.shows(s, namespace, one, two)
			s.shows(s, namespace, other, other)

			tx, _ = s.lock(namespace, one, other)
			require.NoError(s, s.finish(tx, store.Change(namespace, two, three), store.Change(namespace, other, changed)))
			s.shows(s, namespace, one, three)
			s.shows(s, namespace, other, changed)

			tx, _ = s.lock(namespace, one)
			tx.Abort(s.Context(), nil)
			s.commit(compared(store.Change(namespace, three, nil)))
		}
	})
}
