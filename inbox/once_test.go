package inbox_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

// shop is one instance of a service with its own MongoDB code.
type shop struct {
	*inbox.Box
	orders *mongo.Collection
	runs   atomic.Int64
}

func openShop(t *testing.T, db *mongo.Database) *shop {
	t.Helper()
	box, err := inbox.Open(t.Context(), db.Collection("orders"), inbox.Config{})
	is(t, err, nil)
	t.Cleanup(func() { is(t, box.Close(context.Background()), nil) })
	return &shop{Box: box, orders: db.Collection("orders")}
}

func openProxiedShop(t *testing.T, db *mongo.Database) (*shop, *wire.Proxy) {
	t.Helper()
	proxy, err := wire.Start(oncetest.URI(t))
	is(t, err, nil)
	t.Cleanup(proxy.Close)
	return openShop(t, oncetest.Connect(t, db, proxy.Options())), proxy
}

// place inserts an order under a key, and then runs then, if it is not nil.
func (s *shop) place(ctx context.Context, id chain.ID, key string, then func(context.Context) error) (string, error) {
	return inbox.Once(ctx, s.Box, "place", id, func(ctx context.Context) (string, error) {
		s.runs.Add(1)
		receipt := string(chain.New())
		_, err := s.orders.InsertOne(ctx, bson.M{"_id": key, "receipt": receipt})
		if err == nil && then != nil {
			err = then(ctx)
		}
		return receipt, err
	})
}

func (s *shop) holds(t *testing.T, orders, records int64) {
	t.Helper()
	for name, want := range map[string]int64{"orders": orders, "orders_inbox": records} {
		if got, err := s.orders.Database().Collection(name).CountDocuments(t.Context(), bson.D{}); err != nil || got != want {
			t.Fatalf("%s holds %d, want %d; %v", name, got, want, err)
		}
	}
}

func is(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func TestTwinsOnSeveralInstancesGetOneReply(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	shops := []*shop{openShop(t, db), openShop(t, db), openShop(t, db)}
	var replies [20][9]string
	var calls sync.WaitGroup
	for call := range replies {
		id := chain.New()
		for twin := range replies[call] {
			calls.Go(func() {
				key := string(id) // in half of the calls the twins also clash on the order's own key
				if call%2 == 0 {
					key = string(chain.New())
				}
				var err error
				if replies[call][twin], err = shops[twin%len(shops)].place(t.Context(), id, key, nil); err != nil {
					t.Error(err)
				}
			})
		}
	}
	calls.Wait()
	for _, twins := range replies {
		for _, reply := range twins {
			if reply != twins[0] {
				t.Fatalf("replies differ: %v", twins)
			}
		}
		is(t, db.Collection("orders").FindOne(t.Context(), bson.M{"receipt": twins[0]}).Err(), nil)
	}
	shops[0].holds(t, 20, 20)
}

func TestACallbackThatDoesNotSucceedLeavesNothing(t *testing.T) {
	t.Parallel()
	errBroken := errors.New("broken")
	for name, c := range map[string]struct {
		then func(context.Context, *shop) error
		want error
	}{
		"an error":  {func(context.Context, *shop) error { return errBroken }, errBroken},
		"a panic":   {func(context.Context, *shop) error { panic("spilt") }, inbox.ErrPanic},
		"a discard": {func(ctx context.Context, _ *shop) error { operation.Discard(ctx); return nil }, nil},
		"an abort":  {func(ctx context.Context, _ *shop) error { return mongo.SessionFromContext(ctx).AbortTransaction(ctx) }, inbox.ErrAborted},
		"an ended session": {func(ctx context.Context, _ *shop) error {
			mongo.SessionFromContext(ctx).EndSession(ctx)
			return nil
		}, inbox.ErrAborted},
		"a swallowed write error": {func(ctx context.Context, s *shop) error {
			_, _ = s.orders.InsertOne(ctx, bson.M{"_id": "a"})
			return nil
		}, inbox.ErrAborted},
		"a nested Once": {func(ctx context.Context, s *shop) error {
			_, err := s.place(ctx, "inner", "b", nil)
			return err
		}, inbox.ErrInTransaction},
	} {
		t.Run(name, func(t *testing.T) {
			s := openShop(t, oncetest.Database(t))
			_, err := s.place(t.Context(), "id", "a", func(ctx context.Context) error { return c.then(ctx, s) })
			is(t, err, c.want)
			if runs := s.runs.Load(); runs > 2 {
				t.Fatalf("the callback ran %d times", runs)
			}
			s.holds(t, 0, 0)
			_, err = s.place(t.Context(), "id", "a", nil)
			is(t, err, nil)
			s.holds(t, 1, 1)
		})
	}
}

func TestOnceRefusesWhatItCannotGuard(t *testing.T) {
	t.Parallel()
	s := openShop(t, oncetest.Database(t))
	_, err := s.place(t.Context(), chain.Of("user", ""), "a", nil)
	is(t, err, inbox.ErrUnstamped)
	_, err = s.place(t.Context(), "one", "a", nil)
	is(t, err, nil)
	if _, err = s.place(t.Context(), "two", "a", nil); !mongo.IsDuplicateKeyError(err) {
		t.Fatalf("another call's clash on the user's own key gave %v", err)
	}
	big := func(context.Context) (string, error) { return strings.Repeat("x", 16<<20), nil }
	_, err = inbox.Once(t.Context(), s.Box, "cancel", "one", big)
	is(t, err, inbox.ErrIdentityReused)
	_, err = inbox.Once(t.Context(), s.Box, "place", "three", big)
	is(t, err, inbox.ErrTooLarge)
	_, err = inbox.Once(t.Context(), s.Box, "place", "one", func(context.Context) (int, error) { return 0, nil })
	is(t, err, inbox.ErrDamagedRecord)
	s.holds(t, 1, 1)

	for _, c := range []struct {
		digest string
		want   error
	}{{"a", nil}, {"a", nil}, {"", nil}, {"b", inbox.ErrInputChanged}} {
		_, err = inbox.Do(t.Context(), s.Box, inbox.Call{Operation: "place", ID: "four", Digest: c.digest}, func(context.Context) (int, error) { return 0, nil })
		is(t, err, c.want)
	}
}

func TestAContextKeptPastItsCallbackJoinsNoLaterTransaction(t *testing.T) {
	t.Parallel()
	s := openShop(t, oncetest.Database(t))
	var kept context.Context
	_, err := s.place(t.Context(), "one", "a", func(ctx context.Context) error { kept = context.WithoutCancel(ctx); return nil })
	is(t, err, nil)
	errBroken := errors.New("broken")
	_, err = s.place(t.Context(), "two", "b", func(context.Context) error {
		_, err := s.orders.InsertOne(kept, bson.M{"_id": "audit"})
		return errors.Join(err, errBroken)
	})
	is(t, err, errBroken)
	s.holds(t, 2, 1)
}

func TestACancelledCallIsInDoubtOnlyDuringItsCommit(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	s, proxy := openProxiedShop(t, db)
	ctx, cancel := context.WithCancel(t.Context())
	_, err := s.place(ctx, "one", "a", func(context.Context) error { cancel(); return nil })
	if !errors.Is(err, context.Canceled) || errors.Is(err, inbox.ErrOutcomeUnknown) {
		t.Fatal(err)
	}

	held := proxy.HoldReplies("commitTransaction", 1)
	ctx, cancel = context.WithCancel(t.Context())
	go func() { <-held.Hit(); cancel() }()
	_, err = s.place(ctx, "one", "a", nil)
	is(t, err, inbox.ErrOutcomeUnknown)
	held.Release()
	runs := s.runs.Load()
	if _, err = s.place(t.Context(), "one", "a", nil); err != nil || s.runs.Load() != runs {
		t.Fatalf("the retry ran again or failed: %v", err)
	}
	s.holds(t, 1, 1)
}

func TestASlowCallbackIsNotTakenForDead(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	slow, rival := openShop(t, db), openShop(t, db)
	var rivalDone sync.WaitGroup
	_, err := slow.place(t.Context(), "one", "a", func(context.Context) error {
		rivalDone.Go(func() {
			if _, err := rival.place(t.Context(), "two", "a", nil); !mongo.IsDuplicateKeyError(err) {
				t.Errorf("the rival got %v", err)
			}
		})
		time.Sleep(4 * time.Second) // twice what a quiet owner is given
		return nil
	})
	rivalDone.Wait()
	if err != nil || slow.runs.Load() != 1 {
		t.Fatalf("%d runs, %v", slow.runs.Load(), err)
	}
}

func TestACallbackWhoseSessionIsEndedMidCommandIsRerun(t *testing.T) {
	t.Parallel()
	s, proxy := openProxiedShop(t, oncetest.Database(t))
	killed := proxy.Rewrite("insert", 1, func(bson.D) bson.D {
		return bson.D{{Key: "ok", Value: 0}, {Key: "code", Value: 11601}, {Key: "errmsg", Value: "operation was interrupted"}}
	})
	_, err := s.place(t.Context(), "one", "a", nil)
	if err != nil || killed.Fired() != 1 || s.runs.Load() != 2 {
		t.Fatalf("%d runs after %d interruptions: %v", s.runs.Load(), killed.Fired(), err)
	}
	s.holds(t, 1, 1)
}

func TestARefusalIsRerunIfAnElectionFollowedIt(t *testing.T) {
	t.Parallel()
	s, proxy := openProxiedShop(t, oncetest.Database(t))
	elected, errSoldOut := bson.ObjectID{0x7f, 0xff, 0xff, 0xff, 0xff}, errors.New("sold out")
	_, err := s.place(t.Context(), "one", "a", func(context.Context) error {
		if s.runs.Load() > 1 {
			return nil
		}
		proxy.Rewrite("hello", wire.All, func(reply bson.D) bson.D {
			for i, member := range reply {
				if member.Key == "electionId" {
					reply[i].Value = elected
				}
			}
			return reply
		})
		return errSoldOut
	})
	is(t, err, nil)
	s.holds(t, 1, 1)
}
