package step_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func TestADamagedRunSendsNothingAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	unkeyed, other := newRemote("mail", step.Provider{}), newRemote("other", keyed)
	s := openShop(t, db, func(ctx context.Context, account *Account, in Order) (Account, error) {
		if in.Note == "other" {
			return paying(other)(ctx, account, in)
		}
		return paying(unkeyed)(ctx, account, in)
	})
	var damages []bson.M
	for _, field := range []string{"state", "started", "generation", "runner", "until", "seed", "input", "steps", "steps.0.kind", "steps.0.outcome", "steps.0.request"} {
		damages = append(damages, bson.M{"$unset": bson.M{field: true}})
		for _, junk := range []any{nil, "junk", bson.M{}} {
			damages = append(damages, bson.M{"$set": bson.M{field: junk}})
		}
	}
	for i, damage := range damages {
		request := operation.Request{ID: chain.ID(fmt.Sprint("run-", i)), Entry: "ada"}
		unkeyed.Next(oncetest.Unavailable)
		_, err := s.buy.Call(t.Context(), request, order)
		require.ErrorIs(t, err, step.ErrInDoubt)
		// As if the step had been sent by a runner that then died.
		for _, update := range []bson.M{{"$set": bson.M{"state": "running", "steps.0.outcome": "unknown", "due": ago(time.Hour)}}, damage} {
			_, err = db.Collection("tea_shop_steps").UpdateByID(t.Context(), request.ID, update)
			require.NoError(t, err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		_, err = s.buy.Call(ctx, request, order)
		cancel()
		require.ErrorIs(t, err, step.ErrParked, damage)
		require.ErrorContains(t, err, "the step record cannot be read", damage)
	}

	other.Next(oncetest.Lost)
	_, err := s.buy.Call(t.Context(), theCall, Order{Note: "other"})
	require.ErrorIs(t, err, step.ErrInDoubt)
	s.set("due", ago(time.Hour))
	require.ErrorContains(t, s.SweepSteps(t.Context()), "cannot be read")
	require.EqualValues(t, 1, s.count("tea_shop_inbox"))
	require.Len(t, unkeyed.Keys(), len(damages))
}

func TestADamagedReplySendsNothingAgain(t *testing.T) {
	t.Parallel()
	db, a := oncetest.Database(t), newRemote("a", keyed)
	s := openShop(t, db, paying(a))
	s.succeeds()
	_, err := admin.Of(t, db).Collection("tea_shop_inbox").UpdateByID(t.Context(), callID, bson.M{"$unset": bson.M{"reply": true}})
	require.NoError(t, err)
	require.ErrorContains(t, s.fails(inbox.ErrDamagedRecord), callID)
	require.Len(t, a.Keys(), 1)
	s.isFinished()
}

func TestOddNamesInARunAreDataOrAnError(t *testing.T) {
	t.Parallel()
	fake := oncetest.NewProvider(func(request map[string]string) (map[string]string, error) { return request, nil })
	echo, last := step.New("$a.b", keyed, fake.Send), newRemote("last", keyed)
	request := map[string]string{"$set": "$x", "a.b": "\x00\xff", "": "é"}
	s := openShop(t, oncetest.Database(t), func(ctx context.Context, account *Account, in Order) (Account, error) {
		answer, err := echo.Do(ctx, request)
		if err != nil {
			return Account{}, err
		}
		require.Equal(t, request, answer)
		return paying(last)(ctx, account, in)
	})
	call := func(id, entry string) error {
		_, err := s.buy.Call(t.Context(), operation.Request{ID: chain.ID(id), Entry: entry}, Order{Note: id})
		return err
	}
	keys := []string{"$ne", "a.b", "a", "a\x00b", "a\x00c", `{"$gt":""}`, "$$ROOT"}
	for _, key := range keys {
		last.Next(oncetest.Lost)
		require.ErrorIs(t, call(key, key), step.ErrInDoubt)
	}
	for _, key := range keys {
		require.NoError(t, call(key, key))
	}
	require.Len(t, last.Effects(), len(keys))
	require.Zero(t, s.count("tea_shop_steps"))

	require.ErrorIs(t, call("\xff", "ada"), inbox.ErrInvalid)
	require.ErrorIs(t, call("id", "\xff"), inbox.ErrInvalid)
	request = map[string]string{"a\x00b": ""}
	require.ErrorIs(t, call("id", "ada"), step.ErrMisuse)
	require.Len(t, fake.Keys(), len(keys))
}
