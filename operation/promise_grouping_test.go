package operation_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"pgregory.net/rapid"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

// behind queues calls to one entry, in order, behind a commit that is held, so
// that they form one group. It returns their results.
func behind(ctx context.Context, p *pots, proxy *wire.Proxy, entry string, calls ...func(ran func(context.Context, *Pot) error) (Pot, error)) []result[Pot] {
	held := proxy.Hold("commitTransaction", 1)
	defer held.Release()
	first := later(func() (Pot, error) { return p.add.Call(ctx, on(entry), Add{}) })
	<-held.Hit()
	var waits []func() (Pot, error)
	for _, call := range calls {
		ran, reached := signal()
		waits = append(waits, later(func() (Pot, error) { return call(ran) }))
		<-reached
	}
	held.Release()
	must(first())
	return together(len(waits), func(i int) (Pot, error) { return waits[i]() })
}

func TestPromiseGroupingIsInvisible(t *testing.T) {
	t.Parallel()
	type hook = func(context.Context, *Pot) error
	adding := func(ctx context.Context, p *pots, in Add) func(hook) (Pot, error) {
		return func(ran hook) (Pot, error) { in.Then = ran; return p.addOrLose.Call(ctx, on("a"), in) }
	}

	t.Run("a unique clash fails its own call, even where a later call would hide it", func(t *testing.T) {
		db := oncetest.Database(t)
		p, proxy := startProxiedPots(t, db)
		uniqueLabels(t, db)
		must(p.add.Call(t.Context(), on("b"), Add{Label: "taken"}))
		got := behind(t.Context(), p, proxy, "a", adding(t.Context(), p, Add{Cents: 1}),
			adding(t.Context(), p, Add{Cents: 10, Label: "taken"}), adding(t.Context(), p, Add{Cents: 100, Label: "free"}))
		ok(t, errors.Join(got[0].err, got[2].err))
		is(t, got[1].err, operation.ErrUnique)
		mentions(t, got[1].err, "one_label")
		equal(t, "the error quotes the value", strings.Contains(got[1].err.Error(), "taken"), false)
		equal(t, "last reply", got[2].reply, Pot{ID: "a", Version: 3, Balance: 101, Label: "free"})
	})

	t.Run("the server's validator sees every state", func(t *testing.T) {
		db := oncetest.Database(t)
		ok(t, admin.Of(t, db).CreateCollection(t.Context(), "tea_pots", options.CreateCollection().SetValidator(bson.M{"balance": bson.M{"$ne": 13}})))
		p, proxy := startProxiedPots(t, db)
		got := behind(t.Context(), p, proxy, "a", adding(t.Context(), p, Add{Cents: 13}), adding(t.Context(), p, Add{Cents: 1}))
		mentions(t, got[0].err, "validation")
		equal(t, "second", got[1], result[Pot]{reply: Pot{ID: "a", Version: 2, Balance: 1}})
	})

	t.Run("a refusal that rests on a failed write is not reported", func(t *testing.T) {
		db := oncetest.Database(t)
		uniqueLabels(t, db)
		p, proxy := startProxiedPots(t, db)
		must(p.add.Call(t.Context(), on("b"), Add{Label: "taken"}))
		got := behind(t.Context(), p, proxy, "a", adding(t.Context(), p, Add{Cents: 10, Label: "taken"}), func(ran hook) (Pot, error) {
			return p.addOrLose.Call(t.Context(), on("a"), Add{Cents: 1, Then: func(ctx context.Context, pot *Pot) error {
				if _ = ran(ctx, pot); pot.Balance > 5 {
					return errInsufficient
				}
				return nil
			}})
		})
		is(t, got[0].err, operation.ErrUnique)
		equal(t, "second", got[1], result[Pot]{reply: Pot{ID: "a", Version: 2, Balance: 1}})
	})

	t.Run("a cancellation is one call's alone", func(t *testing.T) {
		db := oncetest.Database(t)
		p, proxy := startProxiedPots(t, db)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		got := behind(t.Context(), p, proxy, "a", adding(ctx, p, Add{Cents: 10}), func(ran hook) (Pot, error) {
			return p.addOrLose.Call(t.Context(), on("a"), Add{Cents: 1, Then: func(ctx context.Context, pot *Pot) error { cancel(); return ran(ctx, pot) }})
		})
		ok(t, got[1].err)
		if final := balance(t, db, "a"); final != got[1].reply.Balance || final == 11 && got[0].err != nil && !errors.Is(got[0].err, inbox.ErrOutcomeUnknown) {
			t.Fatalf("balance %d after %+v", final, got)
		}
	})

	t.Run("size is one call's alone", func(t *testing.T) {
		db := oncetest.Database(t)
		p := startPots(t, db)
		sizes := map[int]int{3: 16 << 20, 7: 9 << 20}
		for i, r := range together(20, func(i int) (Pot, error) {
			return p.add.Call(t.Context(), on(fmt.Sprint(i)), Add{Cents: 1, Label: strings.Repeat("x", sizes[i])})
		}) {
			is(t, r.err, map[int]error{3: inbox.ErrTooLarge}[i])
		}
		equal(t, "entities", count(t, db, "tea_pots"), 19)
		equal(t, "records", count(t, db, "tea_pots_inbox"), 19)
	})

	t.Run("a slow handler holds up no other entry, nor its own for long", func(t *testing.T) {
		db := oncetest.Database(t)
		p, pause := startPots(t, db), newPause(t)
		slow := later(func() (Pot, error) { return p.add.Call(t.Context(), on("a"), Add{Cents: 10, Then: pause.then}) })
		<-pause.reached
		must(p.add.Call(t.Context(), on("b"), Add{Cents: 1}))
		must(p.addOrLose.Call(t.Context(), on("a"), Add{Cents: 1}))
		pause.resume()
		equal(t, "balance", must(slow()).Balance, 11)
	})

	t.Run("a slow handler on a busy entry still commits", func(t *testing.T) {
		p := startPots(t, oncetest.Database(t))
		busy, stop := context.WithCancel(t.Context())
		others := later(func() (Pot, error) {
			for busy.Err() == nil {
				must(p.add.Call(t.Context(), on("a"), Add{Cents: 1}))
			}
			return Pot{}, nil
		})
		_, err := p.add.Call(t.Context(), on("a"), Add{Then: func(context.Context, *Pot) error { time.Sleep(150 * time.Millisecond); return nil }})
		stop()
		must(others())
		ok(t, err)
	})

	t.Run("an entry held by a user's transaction holds up no other, and that transaction is left alone", func(t *testing.T) {
		db := oncetest.Database(t)
		p := startPots(t, db)
		must(p.add.Call(t.Context(), on("0"), Add{}))
		session := must(db.Client().StartSession())
		defer session.EndSession(t.Context())
		ok(t, session.StartTransaction())
		must(db.Collection("tea_pots").UpdateByID(mongo.NewSessionContext(t.Context(), session), "0", bson.M{"$inc": bson.M{"balance": 5, "VERSION": 1}}))
		blocked := later(func() (Pot, error) { return p.add.Call(t.Context(), on("0"), Add{Cents: 1}) })
		for until := time.Now().Add(3 * time.Second); time.Now().Before(until); { // longer than a quiet owner is given
			for i, r := range together(8, func(i int) (Pot, error) {
				ctx, cancel := context.WithTimeout(t.Context(), map[bool]time.Duration{true: 50 * time.Millisecond, false: time.Minute}[i == 0])
				defer cancel()
				return p.addOrLose.Call(ctx, on(fmt.Sprint(i)), Add{})
			}) {
				is(t, r.err, map[int]error{0: context.DeadlineExceeded}[i])
			}
		}
		ok(t, session.CommitTransaction(t.Context()))
		equal(t, "balance", must(blocked()).Balance, 6)
	})
}

// The same calls, in groups of one and in one group, give the same replies and state.
func TestGroupsOfOneAndOfManyAgree(t *testing.T) {
	t.Parallel()
	soloDB, groupedDB := oncetest.Database(t), oncetest.Database(t)
	solo := startPots(t, soloDB)
	grouped, proxy := startProxiedPots(t, groupedDB)
	errBroken := errors.New("broken")
	type call struct {
		Cents  int64
		Ending string
	}
	property := func(t *rapid.T) {
		calls := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) call {
			return call{rapid.Int64Range(-9, 9).Draw(t, "cents"), rapid.SampledFrom([]string{"", "", "", "", "error", "panic", "discard"}).Draw(t, "ending")}
		}), 1, 12).Draw(t, "calls")
		entry := string(chain.New())
		send := func(p *pots, i int, ran func(context.Context, *Pot) error) (Pot, error) {
			return p.add.Call(t.Context(), operation.Request{ID: chain.Of(entry, fmt.Sprint(i)), Entry: entry}, Add{Then: func(ctx context.Context, pot *Pot) error {
				defer func() { _ = ran(ctx, pot) }()
				switch pot.Balance += calls[i].Cents; {
				case pot.Balance < 0:
					return errInsufficient
				case calls[i].Ending == "error":
					return errBroken
				case calls[i].Ending == "panic":
					panic("spilt")
				case calls[i].Ending == "discard":
					operation.Discard(ctx)
				}
				return nil
			}})
		}
		var queued []func(func(context.Context, *Pot) error) (Pot, error)
		for i := range calls {
			queued = append(queued, func(ran func(context.Context, *Pot) error) (Pot, error) { return send(grouped, i, ran) })
		}
		got := behind(t.Context(), grouped, proxy, entry, queued...)
		must(solo.add.Call(t.Context(), on(entry), Add{}))
		unheard, _ := signal()
		for i := range calls {
			want, err := send(solo, i, unheard)
			if got[i].reply != want || fmt.Sprint(got[i].err) != fmt.Sprint(err) {
				t.Fatalf("call %d: grouped %+v, alone %+v, %v", i, got[i], want, err)
			}
		}
		if a, b := must(grouped.observe.Call(t.Context(), on(entry), struct{}{})), must(solo.observe.Call(t.Context(), on(entry), struct{}{})); a != b {
			t.Fatalf("grouped state %+v, alone %+v", a, b)
		}
	}
	// Fixed seeds, so that every run checks the same cases and a failure names its own.
	for seed := range 40 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { rapid.MakeFuzz(property)(t, seeded(seed)) })
	}
	equal(t, "records", count(t, groupedDB, "tea_pots_inbox"), count(t, soloDB, "tea_pots_inbox"))
}

func seeded(seed int) []byte {
	choices := make([]byte, 1<<14)
	_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(choices)
	return choices
}
