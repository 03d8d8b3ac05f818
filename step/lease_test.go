package step_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/step"
)

func eventually(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 2*time.Minute, 10*time.Millisecond)
}

func TestALeaseOutlastsASlowProviderAndATwinGetsTheWinnersReply(t *testing.T) {
	t.Parallel()
	a, p, db := newRemote("a", keyed), newPause(t), oncetest.Database(t)
	h := paying(p.slow(a, keyed))
	s, other := openShop(t, db, h), openShop(t, db, h)
	first := later(s.call)
	<-p.reached
	began := s.isIn(steprecord.Running)
	twin := later(other.call)
	_, err := s.records.Abandon(t.Context(), began)
	require.ErrorIs(t, err, steprecord.ErrLive)
	eventually(t, func() bool {
		run, err := s.records.Get(t.Context(), callID)
		return err != nil || run.Until.Sub(began.Until) > 5*time.Second
	})
	require.Equal(t, began.Runner, s.isIn(steprecord.Running).Runner)
	p.resume()
	for _, wait := range []func() (Account, error){first, twin} {
		account, err := wait()
		require.NoError(t, err)
		require.Equal(t, s.succeeds(), account)
	}
	require.Len(t, a.Keys(), 1)
}

func TestATwinThatCommitsBeforeTheFirstStepIsNotRepeated(t *testing.T) {
	t.Parallel()
	a, p, db := newRemote("a", step.Provider{}), newPause(t), oncetest.Database(t)
	late := later(openShop(t, db, paying(p, a)).call)
	<-p.reached
	winner := openShop(t, db, paying(p, a))
	want := winner.succeeds()
	p.resume()
	account, err := late()
	require.NoError(t, err)
	require.Equal(t, want, account)
	require.Len(t, a.Keys(), 1)
	winner.isFinished()
}

func TestACommitWithNoStepsCannotPassOverATwinsRecord(t *testing.T) {
	t.Parallel()
	a, p, db := newRemote("a", keyed), newPause(t), oncetest.Database(t)
	stepless := later(openShop(t, db, paying(p)).call)
	<-p.reached
	a.Next(oncetest.Lost)
	s := openShop(t, db, paying(a))
	require.Error(t, s.fails(step.ErrInDoubt))
	p.resume()
	_, err := stepless()
	require.ErrorIs(t, err, step.ErrDiverged)
	s.isIn(steprecord.Diverged)
}

func TestARunnerThatLostItsRecordWritesNothing(t *testing.T) {
	t.Parallel()
	for _, at := range []string{"its answer", "its next step", "its commit"} {
		t.Run(at, func(t *testing.T) {
			t.Parallel()
			a, b, p := newRemote("a", keyed), newRemote("b", keyed), newPause(t)
			s := openShop(t, oncetest.Database(t), map[string]handler{
				"its answer": paying(p.slow(a, keyed), b), "its next step": paying(a, p, b), "its commit": paying(a, p),
			}[at])
			first := later(s.call)
			<-p.reached
			_, err := s.db.Collection("tea_shop_steps").UpdateByID(t.Context(), callID,
				bson.M{"$inc": bson.M{"generation": 1}, "$set": bson.M{"state": steprecord.Abandoned}})
			require.NoError(t, err)
			before := s.isIn(steprecord.Abandoned)
			p.resume()
			_, err = first()
			require.ErrorIs(t, err, step.ErrParked)
			require.Equal(t, before, s.isIn(steprecord.Abandoned))
			require.Empty(t, b.Keys())
			require.Zero(t, s.count("tea_shop"))
		})
	}
}

func TestARunnerThatIsCutOffIsTakenOver(t *testing.T) {
	t.Parallel()
	a, b, p, db := newRemote("a", keyed), newRemote("b", keyed), newPause(t), oncetest.Database(t)
	proxy, err := wire.Start(oncetest.URI(t))
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	h := paying(p.slow(a, keyed), b)
	other := openShop(t, db, h)
	first := later(openShop(t, oncetest.Connect(t, db, proxy.Options()), h).call)
	<-p.reached
	proxy.BlackHole()
	// As if its clock were far ahead.
	other.set("until", time.Now().Add(time.Hour))
	want := other.succeeds()
	proxy.Heal()
	p.resume()
	account, err := first()
	require.NoError(t, err)
	require.Equal(t, want, account)
	require.Len(t, a.Effects(), 1)
	require.Len(t, b.Keys(), 1)
	other.isFinished()
}

func TestStepsSurviveLostCommitReplies(t *testing.T) {
	t.Parallel()
	a, db := newRemote("a", step.Provider{}), oncetest.Database(t)
	proxy, err := wire.Start(oncetest.URI(t))
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	s := openShop(t, oncetest.Connect(t, db, proxy.Options()), paying(a))
	fault := proxy.DropReplies("commitTransaction", 3)
	s.succeeds()
	require.Equal(t, 3, fault.Fired())
	require.Len(t, a.Keys(), 1)
}

func TestAnAnswerIsDurableWhileTheHandlerTakesLong(t *testing.T) {
	t.Parallel()
	p := newPause(t)
	s := openShop(t, oncetest.Database(t), paying(newRemote("a", keyed), p))
	first := later(s.call)
	<-p.reached
	require.Equal(t, steprecord.Succeeded, s.isIn(steprecord.Running).Steps[0].Outcome)
	p.resume()
	_, err := first()
	require.NoError(t, err)
}

func TestManyCopiesOnTwoInstancesSurviveEveryCrash(t *testing.T) {
	t.Parallel()
	oncetest.Deliver(t, func(t *testing.T) oncetest.Delivery[Account] {
		a, b, db := newRemote("a", keyed), newRemote("b", keyed), oncetest.Database(t)
		instances := make(chan *shop, 2)
		for range cap(instances) {
			instances <- openShop(t, db, paying(a, b))
		}
		return oncetest.Delivery[Account]{
			Call: func(ctx context.Context) (Account, error) {
				s := <-instances
				instances <- s
				return s.buy.Call(ctx, theCall, order)
			},
			Effects: func() int { return len(a.Effects()) * len(b.Effects()) },
		}
	})
}
