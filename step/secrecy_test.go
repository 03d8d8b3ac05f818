package step_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func TestStepsAreLoggedAndTracedAndNothingShowsAValue(t *testing.T) {
	t.Parallel()
	a, b := newRemote("a", keyed), newRemote("b", keyed)
	var log bytes.Buffer
	spans := tracetest.NewSpanRecorder()
	s := openShop(t, oncetest.Database(t), paying(a, b), func(c *operation.Config) {
		c.Logger, c.Traces = zerolog.New(zerolog.SyncWriter(&log)), sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	})
	b.Next(oncetest.Lost, oncetest.Fault)
	require.Error(t, s.fails(step.ErrInDoubt))
	_, err := s.buy.Call(t.Context(), theCall, Order{})
	require.ErrorIs(t, err, step.ErrDiverged)
	s.set("steps.1.resendBy", ago(time.Second))
	require.Error(t, s.fails(step.ErrParked))
	stored, err := s.db.Collection("tea_shop_steps").FindOne(t.Context(), bson.D{}).Raw()
	require.NoError(t, err)
	require.NoError(t, s.Stop(t.Context()))

	var logged, traced []string
	shown := string(stored) + log.String()
	for line := range bytes.Lines(log.Bytes()) {
		var entry struct {
			Message, Step, Outcome string
			Place                  int
		}
		if require.NoError(t, json.Unmarshal(line, &entry)); entry.Message == "step" {
			logged = append(logged, fmt.Sprint(entry.Place, " ", entry.Step, " ", entry.Outcome))
		}
	}
	for _, span := range spans.Ended() {
		shown += fmt.Sprint(span.Attributes(), span.Status(), span.Events())
		if at := span.Attributes(); span.Parent().IsValid() {
			traced = append(traced, fmt.Sprint(at[0].Value.AsInt64(), " ", at[1].Value.AsString(), " ", at[2].Value.AsString()))
		}
	}
	require.Equal(t, []string{"1 a answered", "2 b in_doubt", "1 a diverged", "1 a replayed", "2 b parked"}, logged)
	require.Equal(t, logged, traced)
	for _, secret := range []string{order.Card, "receipt-a", a.Keys()[0], b.Keys()[0]} {
		require.NotContains(t, shown, secret)
	}
}

func TestARunOffItsDeclaredPathsIsLogged(t *testing.T) {
	t.Parallel()
	a, b := newRemote("a", keyed), newRemote("b", keyed)
	var log bytes.Buffer
	s := bindShop(t, oncetest.Database(t), paying(a, b), func(c *operation.Config) { c.Logger = zerolog.New(zerolog.SyncWriter(&log)) })
	s.buy.Path(a, a)
	s.start().succeeds()
	require.NoError(t, s.Stop(t.Context()))
	require.Contains(t, log.String(), "step 2 (b) is on none of the build's paths")
}

func TestKeysRotate(t *testing.T) {
	t.Parallel()
	a, b, db := newRemote("a", keyed), newRemote("b", keyed), oncetest.Database(t)
	b.Next(oncetest.Lost)
	require.Error(t, openShop(t, db, paying(a, b)).fails(step.ErrInDoubt))

	keyless := openShop(t, db, paying(a, b), withKeys(secondKey))
	require.ErrorContains(t, keyless.fails(step.ErrParked), "a key that is not among those given")
	keyless.set("due", ago(time.Second))
	keyless.sweep()
	require.True(t, keyless.isIn(steprecord.Waiting).Due.After(ago(time.Second)))

	openShop(t, db, paying(a, b), withKeys(secondKey, firstKey)).succeeds()
	require.Len(t, a.Keys(), 1)
	require.Len(t, b.Effects(), 1)
}

func TestAnAnswerIsBoundToItsPlace(t *testing.T) {
	t.Parallel()
	a, b := newRemote("a", keyed), newRemote("b", keyed)
	s := openShop(t, oncetest.Database(t), paying(a, a, b))
	b.Next(oncetest.Lost)
	require.Error(t, s.fails(step.ErrInDoubt))
	run := s.isIn(steprecord.InDoubt)
	s.set("steps.1.answer", run.Steps[0].Answer)
	require.ErrorContains(t, s.fails(step.ErrParked), "step 2 (a): the step record cannot be read: the answer has been altered or moved")
	require.Len(t, b.Keys(), 1)

	keys, err := steprecord.NewKeys([][]byte{firstKey})
	require.NoError(t, err)
	answer, err := keys.Vault(run).Answer(1)
	require.NoError(t, err)
	require.Equal(t, "receipt-a-2", answer.Value.Document().Lookup("number").StringValue())
	run.ID = "another call"
	_, err = keys.Vault(run).Answer(1)
	require.ErrorIs(t, err, steprecord.ErrUnreadable)
}
