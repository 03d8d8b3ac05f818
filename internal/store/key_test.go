package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

func keyOf(t *testing.T, id any) (store.Key, error) {
	kind, value, err := bson.MarshalValue(id)
	require.NoError(t, err)
	return store.KeyOf("shop.orders", bson.RawValue{Type: kind, Value: value})
}

func TestNoKeyCanBeTakenForAnOperatorOrAPattern(t *testing.T) {
	t.Parallel()
	for _, id := range []any{
		bson.M{"$ne": nil}, bson.D{{Key: "a", Value: 1}, {Key: "$gt", Value: ""}}, bson.M{"$ref": "c"},
		bson.D{{Key: "$ref", Value: "c"}, {Key: "$id", Value: 1}, {Key: "$ne", Value: 1}}, bson.Regex{Pattern: "."}, bson.A{1}, bson.Undefined{},
	} {
		_, err := keyOf(t, id)
		require.ErrorIs(t, err, store.ErrBadID, "%v", id)
	}
}

// Instances of different releases must pick the same markers and counters.
func TestTheHashOfAKeyNeverChanges(t *testing.T) {
	t.Parallel()
	seven, err := keyOf(t, 7.0)
	require.NoError(t, err)
	require.Equal(t, []uint32{2523588956, 815711744}, []uint32{seven.Hash(), store.StringKey("", "order-1").Hash()})
}
