package wire_test

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

// A rig is one collection, seen directly and through a proxy by a client that never retries.
type rig struct {
	*wire.Proxy
	t               *testing.T
	direct, proxied *mongo.Collection
}

func newRig(t *testing.T) rig {
	t.Helper()
	t.Parallel()
	db := oncetest.Database(t)
	proxy, err := wire.Start(oncetest.URI(t))
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	proxied := oncetest.Connect(t, db, proxy.Options(), options.Client().SetRetryWrites(false).SetRetryReads(false))
	require.NoError(t, proxied.Client().Ping(t.Context(), nil))
	return rig{proxy, t, db.Collection("pots"), proxied.Collection("pots")}
}

func (r rig) insert(ctx context.Context) <-chan error {
	result := make(chan error, 1)
	go func() {
		_, err := r.proxied.InsertOne(ctx, bson.M{})
		result <- err
	}()
	return result
}

func (r rig) stored() int {
	count, err := r.direct.CountDocuments(r.t.Context(), bson.M{})
	require.NoError(r.t, err)
	return int(count)
}

func (r rig) eventually(condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, time.Minute, 5*time.Millisecond)
}

func TestDroppedRepliesHideWritesThatHappened(t *testing.T) {
	r := newRig(t)
	fault := r.DropReplies("insert", 2)
	require.NoError(t, r.proxied.Database().Client().Ping(t.Context(), nil))
	for range 2 {
		require.True(t, mongo.IsNetworkError(<-r.insert(t.Context())))
	}
	require.NoError(t, <-r.insert(t.Context()))
	require.Equal(t, 3, r.stored())
	require.Equal(t, 2, fault.Fired())
}

func TestAHeldCommandArrivesOnReleaseThoughItsClientGaveUp(t *testing.T) {
	r := newRig(t)
	fault := r.Hold("insert", 1)
	ctx, cancel := context.WithCancel(t.Context())
	held := r.insert(ctx)
	<-fault.Hit()
	require.NoError(t, <-r.insert(t.Context()))
	cancel()
	require.ErrorIs(t, <-held, context.Canceled)
	require.Equal(t, 1, r.stored())

	fault.Release()
	r.eventually(func() bool { return r.stored() == 2 })
}

func TestAHeldReplyFollowsItsWrite(t *testing.T) {
	r := newRig(t)
	fault := r.HoldReplies("insert", wire.All)
	held := r.insert(t.Context())
	<-fault.Hit()
	require.Equal(t, 1, r.stored())
	require.Empty(t, held)

	fault.Release()
	require.NoError(t, <-held)
	require.NoError(t, <-r.insert(t.Context()))
	require.Equal(t, 1, fault.Fired())
}

func TestResetLosesWhatWasOnItsWay(t *testing.T) {
	r := newRig(t)
	fault := r.Hold("insert", 1)
	held := r.insert(t.Context())
	<-fault.Hit()
	require.Positive(t, r.Reset())
	fault.Release()
	require.True(t, mongo.IsNetworkError(<-held))

	r.eventually(func() bool { return r.proxied.Database().Client().Ping(t.Context(), nil) == nil })
	require.Zero(t, r.stored())
}

func TestABlackHolePassesNothingUntilItHeals(t *testing.T) {
	r := newRig(t)
	r.BlackHole()
	stuck := r.insert(t.Context())
	r.eventually(func() bool { return r.Stalled() > 0 })
	require.Zero(t, r.stored())
	require.Empty(t, stuck)

	r.Heal()
	require.NoError(t, <-stuck)
	require.Equal(t, 1, r.stored())
}

func TestRewriteReachesHelloAndTheHandshake(t *testing.T) {
	r := newRig(t)
	then := time.Date(2001, 2, 3, 0, 0, 0, 0, time.UTC)
	fault := r.Rewrite("hello", wire.All, func(reply bson.D) bson.D {
		for i := range reply {
			if reply[i].Key == "localTime" {
				reply[i].Value = then
			}
		}
		return append(reply, bson.E{Key: "longer", Value: "than before"})
	})
	fresh := oncetest.Connect(t, r.direct.Database(), r.Options())
	reply, err := fresh.RunCommand(t.Context(), bson.M{"hello": 1}).Raw()
	require.NoError(t, err)
	require.Equal(t, then, reply.Lookup("localTime").Time().UTC())
	require.Greater(t, fault.Fired(), 1)
}

func TestNoReplyComesSoonerThanTheDelay(t *testing.T) {
	r := newRig(t)
	for _, delay := range []time.Duration{2 * time.Millisecond, 100 * time.Millisecond} {
		r.Delay(delay)
		start := time.Now()
		require.NoError(t, r.proxied.Database().Client().Ping(t.Context(), nil))
		require.GreaterOrEqual(t, time.Since(start), delay)
	}
}

func TestAConnectionThatSpeaksAnotherProtocolIsClosed(t *testing.T) {
	r := newRig(t)
	conn, err := net.Dial("tcp", r.Addr())
	require.NoError(t, err)
	defer func() { _ = conn.Close() }()
	_, err = conn.Write([]byte("GET / HTTP/1.1\r\n\r\n"))
	require.NoError(t, err)
	answer, _ := io.ReadAll(conn)
	require.Empty(t, answer)
}

func TestCounterCountsCommandsByName(t *testing.T) {
	t.Parallel()
	var counter wire.Counter
	pots := oncetest.Connect(t, oncetest.Database(t), options.Client().SetMonitor(counter.Monitor())).Collection("pots")
	for range 2 {
		_, err := pots.InsertOne(t.Context(), bson.M{})
		require.NoError(t, err)
	}
	require.NoError(t, pots.FindOne(t.Context(), bson.M{}).Err())
	require.Equal(t, map[string]int{"insert": 2, "find": 1}, counter.Counts())
	require.Equal(t, 3, counter.Total())
	counter.Reset()
	require.Zero(t, counter.Total())
}
