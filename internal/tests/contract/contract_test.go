package contract_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

var (
	one, two, three = doc(`{"_id": "a", "n": 1, "email": "x"}`), doc(`{"_id": "a", "n": 2, "email": "x"}`), doc(`{"_id": "a", "n": 3, "email": "x"}`)
	other           = doc(`{"_id": "b", "n": 1, "email": "y"}`)
)

func TestAReadFindsEachKeyInItsOwnCollection(t *testing.T) {
	onBoth(t, func(s subject) {
		s.commit(store.Insert(s.plain, one), store.Insert(s.strict, two), store.Insert(s.strict, other))
		for _, asked := range [][]store.Key{append(keys(s.plain, one), keys(s.strict, other)...), append(keys(s.plain, one, other), keys(s.strict, one)...)} {
			want := store.Documents{}
			for _, key := range asked {
				for namespace, docs := range map[store.Namespace][]bson.Raw{s.plain: {one}, s.strict: {two, other}} {
					for _, doc := range docs {
						if store.StoredKey(namespace, doc) == key {
							want[key] = doc
						}
					}
				}
			}
			tx := s.begin()
			for _, reader := range []store.Reader{s.Store, tx} {
				got, err := reader.Read(s.Context(), asked)
				require.NoError(s, err)
				require.Equal(s, want, got)
			}
			require.NoError(s, tx.Commit(s.Context()))
		}
	})
}

func TestKeysAreEqualExactlyWhenTheDatabaseTakesThemForOneDocument(t *testing.T) {
	equals := [][]string{
		{`7`, `{"$numberLong": "7"}`, `7.0`, `{"$numberDecimal": "7.00"}`}, {`"7"`, `{"$symbol": "7"}`},
		{`0`, `-0.0`, `{"$numberDecimal": "-0E+3"}`}, {`0.5`, `{"$numberDecimal": "0.50"}`},
		{`0.1`}, {`{"$numberDecimal": "0.1"}`, `{"$numberDecimal": "0.100"}`},
		{`{"$numberLong": "9007199254740993"}`}, {`9007199254740992.0`, `{"$numberLong": "9007199254740992"}`},
		{`1e19`, `{"$numberDecimal": "1E+19"}`}, {`{"$numberDouble": "NaN"}`, `{"$numberDecimal": "NaN"}`},
		{`{"$numberDouble": "-Infinity"}`, `{"$numberDecimal": "-Infinity"}`}, {`null`}, {`true`}, {`{"$date": {"$numberLong": "7"}}`},
		{`{"a": 1, "b": [2]}`, `{"a": 1.0, "b": [{"$numberLong": "2"}]}`}, {`{"b": [2], "a": 1}`}, {`{"$ref": "c", "$id": 1}`},
		{`{"$binary": {"base64": "AQ==", "subType": "00"}}`}, {`{"$binary": {"base64": "AQ==", "subType": "80"}}`},
	}
	onBoth(t, func(s subject) {
		var all []store.Key
		for i, ids := range equals {
			first := doc(fmt.Sprintf(`{"_id": %s, "n": %d}`, ids[0], i))
			s.commit(store.Insert(s.plain, first))
			for _, id := range ids {
				same := doc(`{"_id": ` + id + `}`)
				s.shows(s, s.plain, same, first)
				require.ErrorIs(s, s.try(store.Insert(s.plain, same)), store.ErrMismatch, id)
			}
			all = append(all, keys(s.plain, first)...)
		}
		docs, err := s.Read(s.Context(), all)
		require.NoError(s, err)
		require.Len(s, docs, len(equals))
	})
}

// A unit that follows another starts from these bytes, so they must be what is stored.
func TestAChangeStoresExactlyItsNewState(t *testing.T) {
	onBoth(t, func(s subject) {
		state := doc(`{"_id": "a", "n": 1, "in": {"x": 1, "y": {"z": 1}}}`)
		s.commit(store.Insert(s.plain, state))
		for _, next := range []string{
			`{"_id": "a", "z": 1, "n": 1.0, "B": 2, "a": 3, "in": {"y": {"z": 2}, "x": 1}}`,
			`{"_id": "a", "n": 1.0, "in": {"x": 1, "10": 1, "9": 1, "y": {}}, "10": 1, "9": 1}`,
			`{"_id": "a", "n": [1, {"b": 1, "a": 2}], "in": {"a.b": 1, "$c": 2, "": 3}}`,
			`{"_id": "a", "n": null, "a.b": 1, "in": {"a.b": 2, "$c": 2, "": 3}}`,
			`{"_id": "a", "a.b": 2, "in": 5}`,
			`{"_id": "a"}`,
		} {
			aligned := document.Align(state, doc(next))
			s.commit(compared(store.Change(s.plain, state, aligned)))
			s.shows(s, s.plain, state, aligned)
			state = aligned
		}
		moved := doc(`{"_id": "a", "y": 1, "x": {"q": 1, "p": 2}}`) // as two merged changes may leave it
		s.commit(store.Change(s.plain, state, moved))
		s.shows(s, s.plain, state, moved)
		s.commit(compared(store.Change(s.plain, moved, nil)))
		s.shows(s, s.plain, state, nil)
	})
}

func TestAComparedWriteMatchesOnlyTheStateThatItRead(t *testing.T) {
	onBoth(t, func(s subject) {
		stored := doc(`{"_id": "a", "n": {"$numberLong": "1"}, "kept": 1, "text": "$n"}`)
		s.commit(store.Insert(s.plain, stored))
		for _, read := range []string{
			`{"_id": "a", "n": {"$numberLong": "1"}, "kept": 2, "text": "$n"}`, `{"_id": "a", "n": {"$numberLong": "1"}, "kept": 1}`,
			`{"_id": "a", "n": {"$numberLong": "1"}, "kept": 1.0, "text": "$n"}`, `{"_id": "a", "n": 1.0, "kept": 1, "text": "$n"}`, `{"_id": "b"}`,
		} {
			next := document.Overlay(doc(read), doc(`{"n": 2}`))
			require.ErrorIs(s, s.try(compared(store.Change(s.plain, doc(read), next))), store.ErrMismatch, read)
		}
		require.ErrorIs(s, s.try(compared(store.Change(s.plain, one, nil))), store.ErrMismatch)
		require.ErrorIs(s, s.try(store.Update(s.plain, doc(`{"_id": "a", "kept": 2}`), doc(`{"$set": {"n": 3}}`))), store.ErrMismatch)
		s.shows(s, s.plain, stored, stored)
		s.commit(store.Update(s.plain, doc(`{"_id": "a", "kept": 1}`), doc(`{"$set": {"kept": 2}}`)), store.Delete(s.plain, doc(`{"_id": "a", "kept": 2}`)))
		s.shows(s, s.plain, stored, nil)
	})
}

func TestARefusedWriteIsNamedAndNothingCommits(t *testing.T) {
	onBoth(t, func(s subject) {
		s.commit(store.Insert(s.strict, one))
		for refused, kind := range map[string]error{`{"_id": "a", "n": 1}`: store.ErrMismatch, `{"_id": "c", "n": 1, "email": "x"}`: store.ErrUnique, `{"_id": "c", "n": -1}`: nil} {
			for _, first := range []store.Namespace{s.plain, s.strict} {
				named, ok := errors.AsType[*store.WriteError](s.try(store.Insert(first, other), store.Insert(s.strict, doc(refused))))
				require.True(s, ok, refused)
				require.Equal(s, 1, named.Index)
				for _, class := range []error{store.ErrMismatch, store.ErrUnique, store.ErrTemporary, store.ErrWriteConflict} {
					require.Equal(s, errors.Is(kind, class), errors.Is(named, class), "%s: %v", refused, named)
				}
				s.shows(s, first, other, nil)
			}
		}
		require.Equal(s, store.Constraints{Validated: true, Unique: map[string]bool{"email": true}}, s.Constraints(s.Context(), s.strict))
		require.Equal(s, store.Constraints{Unique: map[string]bool{}}, s.Constraints(s.Context(), s.plain))
	})
}

func TestATransactionReadsOneSnapshotAndTheFirstWriterWins(t *testing.T) {
	onBoth(t, func(s subject) {
		s.commit(store.Insert(s.plain, one))
		late, reader := s.begin(), s.begin()
		s.shows(late, s.plain, one, one)
		s.shows(reader, s.plain, one, one)

		first := s.open(store.Change(s.plain, one, two))
		s.shows(first, s.plain, one, two)
		s.shows(s, s.plain, one, one)
		require.ErrorIs(s, s.try(store.Change(s.plain, one, three)), store.ErrWriteConflict)
		require.NoError(s, first.Commit(s.Context()))

		s.shows(late, s.plain, one, one)
		require.ErrorIs(s, s.finish(late, store.Change(s.plain, one, three)), store.ErrWriteConflict)
		// A read conflicts with nothing, which is why there are markers.
		require.NoError(s, s.finish(reader, store.Insert(s.plain, other)))
		s.shows(s, s.plain, one, two)
	})
}

func TestOpenTransactionsConflictOverWhatTheyWrite(t *testing.T) {
	onBoth(t, func(s subject) {
		s.commit(store.Insert(s.plain, one))
		placeholder := []store.Write{store.Insert(s.plain, other), store.Delete(s.plain, doc(`{"_id": "b"}`))}
		mark := store.Mark(s.database, 7)
		for name, c := range map[string]struct {
			held  []store.Write
			rival store.Write
			want  error
		}{
			"a new key":             {placeholder[:1], placeholder[0], store.ErrWriteConflict},
			"a placeholder":         {placeholder, placeholder[0], store.ErrWriteConflict},
			"a unique value":        {[]store.Write{store.Insert(s.strict, one)}, store.Insert(s.strict, doc(`{"_id": "c", "n": 1, "email": "x"}`)), store.ErrWriteConflict},
			"a marker":              {[]store.Write{mark}, mark, store.ErrWriteConflict},
			"another marker":        {[]store.Write{mark}, store.Mark(s.database, 8), nil},
			"an update to no avail": {[]store.Write{store.Update(s.plain, doc(`{"_id": "a"}`), doc(`{"$set": {"n": 1}}`))}, store.Change(s.plain, one, doc(`{"_id": "a", "n": 1}`)), nil},
		} {
			holder := s.open(c.held...)
			require.ErrorIs(s, s.try(c.rival), c.want, name)
			holder.Abort(s.Context(), nil)
		}
		late := s.begin()
		s.shows(late, s.plain, other, nil)
		s.commit(mark)
		require.ErrorIs(s, s.finish(late, mark), store.ErrWriteConflict, "a marker that was committed after the snapshot")
	})
}

func TestAQuerySelectsStoredOrGivenDocuments(t *testing.T) {
	onBoth(t, func(s subject) {
		docs := []bson.Raw{doc(`{"_id": 1, "kind": "tea", "n": 1}`), doc(`{"_id": 2, "kind": "cup", "n": 2}`), doc(`{"_id": 3, "kind": "tea", "n": 3}`)}
		query := store.Query{Namespace: s.plain, Filter: doc(`{"kind": "tea"}`), Sort: doc(`{"n": -1}`), Limit: 1}
		matched, err := s.Match(s.Context(), query, docs)
		require.NoError(s, err)
		require.Equal(s, []bson.Raw{docs[2], docs[0]}, matched)

		s.commit(store.Insert(s.plain, docs[0]), store.Insert(s.plain, docs[1]))
		tx := s.open(store.Insert(s.plain, docs[2]))
		defer tx.Abort(s.Context(), nil)
		for want, reader := range map[int]store.Reader{0: s.Store, 2: tx} {
			found, err := reader.Find(s.Context(), query)
			require.NoError(s, err)
			require.Equal(s, docs[want:want+1], found)
		}
	})
}
