package operation_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func TestInstancesShareAHotEntry(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	// The first never lets go of the entry until the others are done.
	hog, others := startPots(t, db), []*pots{startPots(t, db), startPots(t, db)}
	hogging, stop := context.WithCancel(t.Context())
	hogged := later(func() (total int64, _ error) {
		for _, r := range together(16, func(int) (calls int64, _ error) {
			for ; hogging.Err() == nil; calls++ {
				must(hog.add.Call(t.Context(), on("a"), Add{Cents: 1}))
			}
			return calls, nil
		}) {
			total += r.reply
		}
		return total, nil
	})
	var err error
	for i := 0; i < 40 && err == nil; i++ {
		_, err = others[i%2].add.Call(t.Context(), on("a"), Add{Cents: 1})
	}
	stop()
	total := must(hogged())
	ok(t, err)
	equal(t, "balance", balance(t, db, "a"), total+40)
	// Under the lock a rerun wins, so a few runs suffice where optimism would take hundreds.
	if runs := others[0].runs.Load() + others[1].runs.Load(); runs > 40*10 {
		t.Fatalf("40 calls took %d runs", runs)
	}
}

// After a failover, clients have sent the same backlog to every instance.
func TestALargeGroupShedsWhatARivalCommittedInAFewTransactions(t *testing.T) {
	t.Parallel()
	const calls = 200
	for name, entry := range map[string]func(int) string{
		"updates":   func(i int) string { return fmt.Sprint(i) },
		"creations": func(int) string { return "" }, // where only the record shows the twin
	} {
		t.Run(name, func(t *testing.T) {
			db := oncetest.Database(t)
			rival := startPots(t, db)
			together(calls, func(i int) (Pot, error) { return rival.add.Call(t.Context(), on(fmt.Sprint(i)), Add{}) })
			proxy := must(wire.Start(oncetest.URI(t)))
			t.Cleanup(proxy.Close)
			var transactions atomic.Int64
			p := startPots(t, oncetest.Connect(t, db, proxy.Options(), options.Client().SetMonitor(&event.CommandMonitor{
				Started: func(_ context.Context, e *event.CommandStartedEvent) {
					if e.Command.Lookup("startTransaction").Type != 0 {
						transactions.Add(1)
					}
				},
			})))
			var held []*wire.Fault
			const lanes = 2 // as many as the engine has
			for lane := range lanes {
				held = append(held, proxy.Hold("commitTransaction", 1))
				defer held[lane].Release()
				for blocked := false; !blocked; { // a second lane opens only once the first is slow
					ran, reached := signal()
					later(func() (Pot, error) { return p.add.Call(t.Context(), on(""), Add{Then: ran}) })
					<-reached
					blocked = held[lane].Fired() > 0
				}
			}

			request := func(i int) operation.Request { return operation.Request{ID: chainOf(i), Entry: entry(i)} }
			var queued sync.WaitGroup
			queued.Add(calls)
			all := later(func() ([]result[Pot], error) {
				return together(calls, func(i int) (Pot, error) {
					done := sync.OnceFunc(queued.Done)
					return p.add.Call(t.Context(), request(i), Add{Cents: 1, Then: func(context.Context, *Pot) error { done(); return nil }})
				}), nil
			})
			queued.Wait()
			first := together(calls/2, func(i int) (Pot, error) { return rival.add.Call(t.Context(), request(2*i), Add{Cents: 1}) })
			transactions.Store(0)
			for _, lane := range held {
				lane.Release()
			}
			for i, r := range must(all()) {
				ok(t, r.err)
				equal(t, "balance", balance(t, db, r.reply.ID), 1)
				if i%2 == 0 {
					equal(t, "a twin's reply", r, first[i/2])
				}
			}
			equal(t, "funded pots", must(db.Collection("tea_pots").CountDocuments(t.Context(), bson.M{"balance": 1})), calls)
			if n := transactions.Load(); n > calls/10 {
				t.Fatalf("%d calls took %d transactions", calls, n)
			}
		})
	}
}

func TestADuplicateIsAnsweredWhileItsContendedEntryIsHeld(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	p, proxy := startProxiedPots(t, db)
	request := on("a")
	first := must(p.add.Call(t.Context(), request, Add{Cents: 1}))

	session := must(db.Client().StartSession())
	defer session.EndSession(t.Context())
	ok(t, session.StartTransaction())
	must(db.Collection("tea_pots").UpdateByID(mongo.NewSessionContext(t.Context(), session), "a", bson.M{"$inc": bson.M{"balance": 5, "VERSION": 1}}))
	knock := proxy.Hold("findAndModify", 1)
	defer knock.Release()
	blocked := later(func() (Pot, error) { return p.add.Call(t.Context(), on("a"), Add{Cents: 10}) })
	for contended := false; !contended; { // each call that meets the holder counts against the entry
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		_, err := p.add.Call(ctx, on("a"), Add{})
		cancel()
		is(t, err, context.DeadlineExceeded)
		contended = knock.Fired() > 0
	}
	knock.Release()

	equal(t, "the duplicate's reply", must(p.add.Call(t.Context(), request, Add{Cents: 1})), first)
	ok(t, session.CommitTransaction(t.Context()))
	equal(t, "balance", must(blocked()).Balance, 16)
}
