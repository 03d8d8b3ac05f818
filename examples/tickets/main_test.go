package main

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/oncetest"
)

func TestEverythingThatItShowsHolds(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, 200), &out)
	require.Equal(t, 2, strings.Count(out.String(), "ok   200 purchases got two equal replies"), &out)
	require.Regexp(t, `Seats sold a second: \d+ with Oncebox, \d+ by hand`, out.String())
}

func TestAWrongTotalFailsTheCheck(t *testing.T) {
	ctx := t.Context()
	s, err := seed(ctx, oncetest.Database(t), 10)
	require.NoError(t, err)
	for i := range s.instances {
		s.instances[i], err = openShop(ctx, s.db)
		require.NoError(t, err)
		defer func() { require.NoError(t, s.instances[i].Close(ctx)) }()
	}
	_, err = s.hold(ctx)
	require.NoError(t, err)

	for _, wrong := range []struct{ collection, field, complaint string }{
		{"shows", "seats", "the show has no seats left"},
		{"wallets", "balance", "31 of 32 wallets"},
		{"orders", "seat", "stored orders"},
	} {
		add := func(n int) {
			_, err := s.db.Collection(wrong.collection).UpdateOne(ctx, bson.M{}, bson.M{"$inc": bson.M{wrong.field: n}})
			require.NoError(t, err)
		}
		add(1)
		require.ErrorContains(t, s.check(ctx, io.Discard), wrong.complaint)
		add(-1)
		require.NoError(t, s.check(ctx, io.Discard))
	}

	s.buyers[0].orders = append(s.buyers[0].orders, Order{Seat: 1})
	require.ErrorContains(t, s.check(ctx, io.Discard), "seats was sold once")
}
