package operation_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/oncetest"
)

func TestAHandlerThatWritesItsOwnEntryWithTheDriverFailsByName(t *testing.T) {
	db := oncetest.Database(t)
	p, pots := startPots(t, db), db.Collection("tea_pots")
	must(p.add.Call(t.Context(), on("a"), Add{Cents: 1}))
	_, err := p.add.Call(t.Context(), on("a"), Add{Cents: 1, Then: func(ctx context.Context, _ *Pot) error {
		_, err := pots.UpdateOne(ctx, bson.M{"_id": "a"}, bson.M{"$inc": bson.M{"views": 1}})
		return err
	}})
	require.ErrorIs(t, err, inbox.ErrChangedTwice)
	require.EqualValues(t, 1, must(pots.FindOne(t.Context(), bson.M{}).Raw()).Lookup("VERSION").AsInt64())
}
