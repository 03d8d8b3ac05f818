package formats_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/testkit/eventtest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

const folder = "../../../testdata/formats"

var release = flag.String("release", "", "add this build's dump to testdata/formats, under this version")

func TestThisBuildWorksOnWhatEachReleaseStored(t *testing.T) {
	dumps := map[string][]byte{"this build": write(t)}
	if *release != "" {
		file := filepath.Join(folder, *release+".json")
		require.NoFileExists(t, file, "a release's dump is never rewritten")
		require.NoError(t, os.WriteFile(file, dumps["this build"], 0o600))
	}
	files, err := filepath.Glob(filepath.Join(folder, "*.json"))
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		dumps[filepath.Base(file)], err = os.ReadFile(file)
		require.NoError(t, err)
	}
	for name, text := range dumps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := restore(t, text)
			dead := holdAsTheDeadService(t, db)
			s := startService(t, db)
			replaysReplies(t, s)
			changesEntities(t, s)
			require.Error(t, dead.CommitTransaction(t.Context()))
			publishesEvents(t, s, db)
			finishesRuns(t, s, db)
		})
	}
}

// holdAsTheDeadService leaves a transaction open on the green pot, under the dump's listing of sessions.
func holdAsTheDeadService(t *testing.T, db *mongo.Database) *mongo.Session {
	session, err := oncetest.Connect(t, db).Client().StartSession()
	require.NoError(t, err)
	t.Cleanup(func() { session.EndSession(context.Background()) })
	// The driver chooses a session's id, so this one takes the place of one that is listed.
	_, err = db.Collection("oncebox_sessions").UpdateOne(t.Context(), bson.D{}, bson.M{"$set": bson.M{"sessions.0": session.ID().Lookup("id")}})
	require.NoError(t, err)
	require.NoError(t, session.StartTransaction())
	_, err = session.Client().Database(db.Name()).Collection("tea_pots").
		UpdateByID(mongo.NewSessionContext(t.Context(), session), "green", bson.M{"$set": bson.M{"balance": -1}})
	require.NoError(t, err)
	return session
}

func replaysReplies(t *testing.T, s *service) {
	pot, err := s.fill.Call(t.Context(), request("first", "green"), 100)
	require.NoError(t, err)
	require.Equal(t, Pot{ID: "green", Balance: 100, Filled: teatime, Version: 1}, pot)
	_, err = s.fill.Call(t.Context(), request("first", "black"), 100)
	require.ErrorIs(t, err, inbox.ErrIdentityReused)

	pot, err = s.fillCompared(20)
	require.NoError(t, err)
	require.EqualValues(t, 120, pot.Balance)
	_, err = s.fillCompared(21)
	require.ErrorIs(t, err, inbox.ErrInputChanged)

	issued, err := s.issue()
	require.NoError(t, err)
	require.Equal(t, invoice, issued)

	response := s.postInvoice(`{"cents":8}`)
	require.Equal(t, http.StatusCreated, response.Code)
	require.Equal(t, http.Header{"Location": {"/invoices/8"}, gateway.ReplayedHeader: {"true"}}, response.Header())
	require.Equal(t, "invoice 8\xff", response.Body.String())
	require.Equal(t, http.StatusUnprocessableEntity, s.postInvoice(`{"cents":9}`).Code)
	require.Zero(t, s.runs.Load())
}

func changesEntities(t *testing.T, s *service) {
	pot, err := s.observe.Call(t.Context(), operation.Request{Entry: "green"}, struct{}{})
	require.NoError(t, err)
	require.Equal(t, Pot{ID: "green", Balance: 120, Filled: teatime, Version: 2}, pot)

	// Left to itself, the server ends the dead service's transaction only after a minute.
	ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
	defer cancel()
	pot, err = s.fill.Call(ctx, request("after the upgrade", "green"), 3)
	require.NoError(t, err)
	require.Equal(t, Pot{ID: "green", Balance: 123, Filled: teatime, Version: 3}, pot)

	_, err = s.observe.Call(t.Context(), operation.Request{Entry: "black"}, struct{}{})
	require.ErrorIs(t, err, operation.ErrNotFound)
}

func publishesEvents(t *testing.T, s *service, db *mongo.Database) {
	pass := func() (published []string) {
		var recorder eventtest.Recorder
		require.NoError(t, s.relay(&recorder))
		for _, e := range recorder.Events() {
			published = append(published, fmt.Sprintf("%s %s %d %s", e.Label, e.Entry, e.Version, e.Payload))
		}
		return published
	}
	require.Equal(t, []string{`tea.pots.filled green 2 {"balance":120}`, `tea.pots.filled green 3 {"balance":123}`}, pass())

	operator := event.Open(db, "tea_pots_outbox")
	parked, err := operator.List(t.Context(), event.Query{OnlyParked: true})
	require.NoError(t, err)
	require.Len(t, parked, 1)
	require.NoError(t, operator.Retry(t.Context(), parked[0].ID))
	require.Equal(t, []string{`tea.pots.filled black 1 {"balance":5}`}, pass())
}

func finishesRuns(t *testing.T, s *service, db *mongo.Database) {
	const firstSentUnder = "94eaf34b-3568-4e70-a96b-83dc58b9da71"
	require.NoError(t, s.pots.SweepSteps(t.Context()))
	require.Equal(t, []string{firstSentUnder}, s.post.Keys())
	require.Equal(t, []Order{order}, s.post.Effects())

	_, err := s.order.Call(t.Context(), request("parked", "red"), order)
	require.ErrorIs(t, err, step.ErrParked)
	operator := steprecord.Open(db, "tea_pots")
	parked, err := operator.Get(t.Context(), string(chain.Of("parked")))
	require.NoError(t, err)
	_, err = operator.RetryNotDone(t.Context(), parked)
	require.NoError(t, err)

	for _, call := range []operation.Request{request("in doubt", "white"), request("parked", "red")} {
		reply, err := s.order.Call(t.Context(), call, order)
		require.NoError(t, err)
		require.Equal(t, "charge-1 parcel-1", reply)
	}
	require.Len(t, s.post.Keys(), 2)
	require.Empty(t, s.bank.Keys(), "an answered step is not sent again")
}
