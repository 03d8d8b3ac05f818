package tracked_test

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

// keyed is a document whose key may be of any type.
type keyed struct {
	ID any   `bson:"_id"`
	N  int64 `bson:"n"`
}

func newKeyed(t *testing.T, documents ...keyed) (*shop, *inbox.Collection[keyed]) {
	s := newShop(t)
	insert(t, s.plain, documents...)
	return s, track[keyed](s, s.plain)
}

func decimal(t *testing.T, text string) bson.Decimal128 {
	number, err := bson.ParseDecimal128(text)
	require.NoError(t, err)
	return number
}

var uuid = bson.Binary{Subtype: bson.TypeBinaryUUID, Data: []byte("0123456789abcdef")}

func TestEveryTypeOfKeyNamesItsOwnDocument(t *testing.T) {
	t.Parallel()
	objectID := bson.NewObjectID()
	ids := []any{
		objectID, objectID.Hex(), uuid, bson.Binary{Data: uuid.Data},
		"7", "$n", "a.b", "a\x00b", "é", "É", strings.Repeat("long", 1000),
		int32(7), 7.5, int64(-7), int64(1 << 53), int64(1<<53 + 1), int64(math.MaxInt64), float64(1 << 63), math.Inf(1), math.NaN(),
		0.1, decimal(t, "0.1"), true, bson.DateTime(7), bson.Timestamp{I: 7}, bson.MinKey{}, bson.MaxKey{},
		bson.D{{Key: "a", Value: 1}, {Key: "b", Value: 2}}, bson.D{{Key: "b", Value: 2}, {Key: "a", Value: 1}},
		bson.D{{Key: "list", Value: bson.A{1, "x"}}},
	}
	s, documents := newKeyed(t)
	each := func(step string, do func(ctx context.Context, id any, n int64)) {
		for i, err := range together(len(ids), func(i int) error {
			return s.try(func(ctx context.Context) error { do(ctx, ids[i], int64(i)); return nil })
		}) {
			require.NoError(t, err, "%s of %T %.40v", step, ids[i], ids[i])
		}
	}
	each("insert", func(ctx context.Context, id any, n int64) { inside.NoError(documents.Insert(ctx, &keyed{id, n})) })
	each("change", func(ctx context.Context, id any, n int64) {
		document := must(documents.Get(ctx, id))
		inside.Equal(n, document.N)
		document.N += 100
	})
	s.commit(func(ctx context.Context) {
		for i, document := range must(documents.GetMany(ctx, ids)) {
			inside.EqualValues(100+i, document.N)
			inside.EqualValues(100+i, read[keyed](t, s.plain, ids[i]).N)
		}
	})
	each("delete", func(ctx context.Context, id any, _ int64) { inside.NoError(documents.Delete(ctx, id)) })
	require.Zero(t, count(t, s.plain))
}

func TestKeysThatLookEmptyAreFound(t *testing.T) {
	t.Parallel()
	ids := []any{"", 0, false, bson.Null{}, bson.D{}, bson.NilObjectID}
	s, documents := newKeyed(t)
	for _, id := range ids {
		insert(t, s.plain, keyed{ID: id})
		s.commit(func(ctx context.Context) { must(documents.Get(ctx, id)).N++ })
		require.EqualValues(t, 1, read[keyed](t, s.plain, id).N, "%#v", id)
	}
}

func TestEqualNumbersAreOneKey(t *testing.T) {
	t.Parallel()
	nested := func(n any) any { return bson.D{{Key: "n", Value: n}} }
	for _, spellings := range [][]any{
		{int32(7), 7, int64(7), 7.0, uint8(7), float32(7), decimal(t, "7.00")},
		{0.0, 0, math.Copysign(0, -1), decimal(t, "-0E+3")},
		{7.5, decimal(t, "7.50")},
		{int64(1 << 60), float64(1 << 60), decimal(t, "1152921504606846976")},
		{nested(int32(7)), nested(7.0), struct{ N int64 }{7}},
	} {
		s, documents := newKeyed(t, keyed{ID: spellings[0]})
		before := read[bson.Raw](t, s.plain, spellings[0]).Lookup("_id")
		s.commit(func(ctx context.Context) {
			last := must(documents.Get(ctx, spellings[len(spellings)-1]))
			for _, id := range spellings {
				inside.Same(last, must(documents.Get(ctx, id)), "%T %v", id, id)
			}
		})
		allSucceed(t, together(30, func(i int) error {
			return s.try(func(ctx context.Context) error { must(documents.Get(ctx, spellings[i%len(spellings)])).N++; return nil })
		}))
		require.ErrorIs(t, s.try(func(ctx context.Context) error { return documents.Insert(ctx, &keyed{ID: spellings[1]}) }), inbox.ErrUnique)
		require.EqualValues(t, 30, read[keyed](t, s.plain, spellings[0]).N)
		require.Equal(t, before, read[bson.Raw](t, s.plain, spellings[0]).Lookup("_id"), "the key keeps its type")
	}
}

func TestWriteSkewIsFoundAcrossSpellingsOfAKey(t *testing.T) {
	t.Parallel()
	first, documents := newKeyed(t)
	second := first.another()
	instances, tracked := []*shop{first, second}, []*inbox.Collection[keyed]{documents, track[keyed](second, second.plain)}
	for round := range skewRounds {
		meet := meeting(2)
		require.Equal(t, 1, succeeded(t, together(2, func(i int) error {
			return instances[i].try(func(ctx context.Context) error {
				_, err := tracked[i].Get(ctx, float64(2*round+1-i))
				if meet(ctx, i); !isMissing(err) {
					return cmp.Or(err, errRefused)
				}
				return tracked[i].Insert(ctx, &keyed{ID: int64(2*round + i)})
			})
		}), errRefused))
	}
}

// A service may pass on an id that it decoded from JSON, where a client can put an object in place of a string.
func TestAnIDIsNeverAnOperator(t *testing.T) {
	t.Parallel()
	s := newShop(t, Account{ID: "a"})
	for _, id := range []any{
		bson.M{"$ne": nil}, map[string]any{"$gt": ""}, bson.M{"$in": bson.A{"a"}}, bson.M{"$regex": "a"}, bson.M{"$unknown": 1},
		bson.Regex{Pattern: "a"}, bson.A{"a"}, []string{"a"}, bson.Undefined{}, nil, "$_id",
	} {
		methods := []func(context.Context) error{
			func(ctx context.Context) error { return errorOf(s.accounts.Get(ctx, id)) },
			func(ctx context.Context) error { return errorOf(s.accounts.Peek(ctx, id)) },
			func(ctx context.Context) error { return s.accounts.Delete(ctx, id) },
			func(ctx context.Context) error {
				found, err := s.accounts.GetMany(ctx, []any{id})
				if err == nil && found[0] == nil {
					return inbox.ErrNotFound
				}
				return err
			},
			// The last call is a sound one, whose read may share a command with the others.
			func(ctx context.Context) error { return s.deposit(ctx, "a", 1) },
		}
		errs := together(len(methods), func(i int) error { return s.try(methods[i]) })
		require.NoError(t, errs[len(errs)-1], "beside %v", id)
		for i, err := range errs[:len(errs)-1] {
			require.True(t, isMissing(err) || errors.Is(err, inbox.ErrInvalid), "method %d with %v returned %v", i, id, err)
		}
	}
}

func TestBadArgumentsAreInvalid(t *testing.T) {
	t.Parallel()
	s, documents := newKeyed(t, keyed{ID: "a"})
	for name, callback := range map[string]func(context.Context) error{
		"an id that has no BSON form": func(ctx context.Context) error { return errorOf(documents.Get(ctx, make(chan int))) },
		"ids that are no slice":       func(ctx context.Context) error { return errorOf(documents.GetMany(ctx, "a")) },
		"a nil document":              func(ctx context.Context) error { return documents.Insert(ctx, nil) },
		"a negative limit":            func(ctx context.Context) error { return errorOf(documents.Find(ctx, bson.M{}, nil, -1)) },
		"a filter that is a number":   func(ctx context.Context) error { return errorOf(documents.FindOne(ctx, 7)) },
	} {
		assert.ErrorIs(t, s.try(callback), inbox.ErrInvalid, name)
	}
	for name, callback := range map[string]func(context.Context) error{
		"an array as a new key": func(ctx context.Context) error { return documents.Insert(ctx, &keyed{ID: bson.A{1}}) },
		"a change of the key":   func(ctx context.Context) error { must(documents.Get(ctx, "a")).ID = "b"; return nil },
	} {
		assert.ErrorIs(t, s.try(callback), inbox.ErrInvalidEntity, name)
	}
	require.Equal(t, keyed{ID: "a"}, read[keyed](t, s.plain, "a"))
	require.Equal(t, 1, count(t, s.plain))
}

func TestInsertFillsAnEmptyObjectID(t *testing.T) {
	t.Parallel()
	type (
		Plain struct {
			ID bson.ObjectID `bson:"_id"`
		}
		Omitted struct {
			ID bson.ObjectID `bson:"_id,omitempty"`
		}
		Pointer struct {
			ID *bson.ObjectID `bson:"_id,omitempty"`
		}
		Inlined struct {
			Omitted `bson:",inline"`
		}
		Keyless struct{ N int }
	)
	s := newShop(t)
	given := bson.NewObjectID()
	require.Equal(t, given, inserted(s, Plain{given}).ID)
	for _, id := range []bson.ObjectID{inserted(s, Plain{}).ID, inserted(s, Omitted{}).ID, *inserted(s, Pointer{}).ID, inserted(s, Inlined{}).ID} {
		require.False(t, id.IsZero())
		require.Equal(t, id, read[Plain](t, s.plain, id).ID)
	}
	inserted(s, Keyless{1})
	inserted(s, Keyless{1})
	require.Equal(t, 7, count(t, s.plain))
}

// inserted returns a document as Insert left it.
func inserted[T any](s *shop, document T) (after T) {
	tracked := track[T](s, s.plain)
	s.commit(func(ctx context.Context) {
		after = document
		inside.NoError(tracked.Insert(ctx, &after))
	})
	return after
}

func TestAnEntryIsNotCreatedBesideAKeyThatItsIDSpells(t *testing.T) {
	t.Parallel()
	b := newBank(t, oncetest.Database(t), true)
	b.associated = true
	call, objectID := b.instance(), bson.NewObjectID()
	spelled := map[string]any{objectID.Hex(): objectID, "30313233-3435-3637-3839-616263646566": uuid, "42": int32(42), "-5000000000": int64(-5e9)}
	for id, key := range spelled {
		insert(t, b.plain, bson.M{"_id": key, "balance": 100})
		require.ErrorIs(t, errorOf(call(addOne, id)), operation.ErrInvalidEntity, id)
	}
	require.Equal(t, len(spelled), count(t, b.plain))
	for _, id := range []string{bson.NewObjectID().Hex(), "43"} {
		require.NoError(t, errorOf(call(addOne, id)), "%s spells no stored key", id)
	}
}
