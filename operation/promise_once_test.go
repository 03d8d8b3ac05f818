package operation_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func TestPromiseOnce(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	instances := []*pots{startPots(t, db), startPots(t, oncetest.Connect(t, db)), startPots(t, oncetest.Connect(t, db))}
	const calls, copies, entries = 120, 6, 3
	results := together(calls*copies, func(i int) (Pot, error) {
		call := i / copies
		request := operation.Request{ID: chain.Of(fmt.Sprint(call)), Entry: fmt.Sprint("pot", call%entries)}
		return instances[i%len(instances)].add.Call(t.Context(), request, Add{Cents: 1})
	})
	distinct := map[Pot]bool{}
	for i, r := range results {
		ok(t, r.err)
		equal(t, "a copy's reply", r.reply, results[i/copies*copies].reply)
		equal(t, "version in the reply", r.reply.Version, r.reply.Balance)
		distinct[r.reply] = true
	}
	equal(t, "distinct replies", len(distinct), calls)
	for entry := range entries {
		equal(t, "balance", balance(t, db, fmt.Sprint("pot", entry)), calls/entries)
	}
	equal(t, "records", count(t, db, "tea_pots_inbox"), calls)
}

func TestPromiseAnswered(t *testing.T) {
	t.Parallel()
	// race holds a twin inside its handler while the first arrival commits on another instance.
	race := func(t *testing.T, db *mongo.Database, request operation.Request, in Add, twinEnds error) {
		first, twin, pause := startPots(t, db), startPots(t, db), newPause(t)
		held := in
		held.Then = func(ctx context.Context, pot *Pot) error { return errors.Join(pause.then(ctx, pot), twinEnds) }
		second := later(func() (Pot, error) { return twin.addOrLose.Call(t.Context(), request, held) })
		<-pause.reached
		want, err := first.addOrLose.Call(t.Context(), request, in)
		ok(t, err)
		pause.resume()
		got, err := second()
		ok(t, err)
		equal(t, "the twin's reply", got, want)
		equal(t, "entities", count(t, db, "tea_pots"), 1)
		equal(t, "balance", balance(t, db, want.ID), in.Cents)
	}
	for name, ending := range map[string]error{"lost the version": nil, "refused": errInsufficient, "failed": errors.New("already shipped")} {
		t.Run("a twin that "+name, func(t *testing.T) { race(t, oncetest.Database(t), on("a"), Add{Cents: 5}, ending) })
	}
	t.Run("a twin that created another entry", func(t *testing.T) { race(t, oncetest.Database(t), on(""), Add{Cents: 5}, nil) })
	t.Run("a twin that hit a unique index", func(t *testing.T) {
		db := oncetest.Database(t)
		uniqueLabels(t, db)
		race(t, db, on(""), Add{Cents: 5, Label: "earl"}, nil)
	})
	t.Run("a late duplicate does not run", func(t *testing.T) {
		p, request := startPots(t, oncetest.Database(t)), on("a")
		first := must(p.add.Do(t.Context(), request, Add{Cents: 5}))
		must(p.add.Call(t.Context(), on("a"), Add{Cents: 1}))
		again := must(p.add.Do(t.Context(), request, Add{Cents: 5}))
		equal(t, "reply", again, inbox.Reply[Pot]{Output: first.Output, Replayed: true})
		equal(t, "first is no replay", first.Replayed, false)
		equal(t, "runs", p.runs.Load(), 2)
	})
	t.Run("copies in one process wait for the first", func(t *testing.T) {
		p, request := startPots(t, oncetest.Database(t)), on("a")
		for _, r := range together(50, func(int) (Pot, error) { return p.addOrLose.Call(t.Context(), request, Add{Cents: 5}) }) {
			ok(t, r.err)
			equal(t, "reply", r.reply, Pot{ID: "a", Version: 1, Balance: 5})
		}
		equal(t, "runs", p.runs.Load(), 1)
	})
}

func uniqueLabels(t *testing.T, db *mongo.Database) {
	t.Helper()
	_, err := admin.Of(t, db).Collection("tea_pots").Indexes().CreateOne(t.Context(), mongo.IndexModel{
		Keys: bson.D{{Key: "label", Value: 1}}, Options: options.Index().SetUnique(true).SetSparse(true).SetName("one_label"),
	})
	ok(t, err)
}

func TestPromiseUnchangedIsForgotten(t *testing.T) {
	t.Parallel()
	errBroken := errors.New("broken")
	for name, ending := range map[string]struct {
		then func(context.Context, *Pot) error
		want error
	}{
		"refusal":            {func(context.Context, *Pot) error { return errInsufficient }, operation.Refuse("INSUFFICIENT_FUNDS")},
		"undeclared refusal": {func(context.Context, *Pot) error { return operation.Refuse("NO") }, operation.ErrUndeclaredRefusal},
		"error":              {func(context.Context, *Pot) error { return errBroken }, errBroken},
		"panic":              {func(context.Context, *Pot) error { panic("spilt") }, inbox.ErrPanic},
		"discard":            {func(ctx context.Context, _ *Pot) error { operation.Discard(ctx); return nil }, nil},
		"invalid entity":     {func(_ context.Context, pot *Pot) error { pot.Balance = 2e9; return nil }, operation.ErrInvalidEntity},
	} {
		t.Run(name, func(t *testing.T) {
			db := oncetest.Database(t)
			p, request := startPots(t, db), on("a")
			for range 2 {
				_, err := p.add.Call(t.Context(), request, Add{Cents: 5, Then: ending.then})
				is(t, err, ending.want)
				equal(t, "taken for the undeclared refusal", errors.Is(err, operation.Refuse("NO")), false)
			}
			equal(t, "runs", p.runs.Load(), 2)
			equal(t, "documents", count(t, db, "tea_pots")+count(t, db, "tea_pots_inbox"), 0)
			equal(t, "a later success", must(p.add.Call(t.Context(), request, Add{Cents: 7})).Balance, 7)
		})
	}
}

func TestPromiseStamped(t *testing.T) {
	t.Parallel()
	p := startPots(t, oncetest.Database(t))
	_, err := p.add.Call(t.Context(), operation.Request{ID: chain.Of("user", ""), Entry: "a"}, Add{Cents: 5})
	is(t, err, inbox.ErrUnstamped)
	equal(t, "runs", p.runs.Load(), 0)
	_, err = p.addUnguarded.Call(t.Context(), operation.Request{Entry: "a"}, Add{Cents: 5})
	ok(t, err)
}

func TestPromiseNeverSomeoneElsesReply(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	p, request := startPots(t, db), on("a")
	first := must(p.add.Call(t.Context(), request, Add{Cents: 5}))

	_, err := p.addOrLose.Call(t.Context(), request, Add{Cents: 5})
	is(t, err, inbox.ErrIdentityReused)
	for _, entry := range []string{"b", ""} {
		_, err = p.add.Call(t.Context(), operation.Request{ID: request.ID, Entry: entry}, Add{Cents: 5})
		is(t, err, inbox.ErrIdentityReused)
	}
	equal(t, "another input", must(p.add.Call(t.Context(), request, Add{Cents: 99})), first)
	equal(t, "an invalid input", must(p.add.Call(t.Context(), request, Add{Cents: 3e9})), first)

	racing, other := chain.New(), startPots(t, db)
	winners := 0
	for i, r := range together(20, func(i int) (Pot, error) {
		return []*pots{p, other}[i%2].add.Call(t.Context(), operation.Request{ID: racing, Entry: fmt.Sprint(i)}, Add{Cents: 1})
	}) {
		if r.err != nil {
			is(t, r.err, inbox.ErrIdentityReused)
			continue
		}
		winners++
		equal(t, "the winner's entry", r.reply.ID, fmt.Sprint(i))
	}
	equal(t, "winners", winners, 1)
	equal(t, "entities", count(t, db, "tea_pots"), 2)
}
