package operation_test

import (
	"context"
	"fmt"
	"os"
	"sync"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/event"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

func careless() *options.ClientOptions {
	return options.Client().SetWriteConcern(writeconcern.Unacknowledged()).SetReadConcern(readconcern.Local()).
		SetReadPreference(readpref.SecondaryPreferred()).SetRetryWrites(false).
		SetBSONOptions(&options.BSONOptions{NilSliceAsEmpty: true, OmitZeroStruct: true, DefaultDocumentM: true})
}

func TestPromiseDurable(t *testing.T) {
	t.Parallel()
	t.Run("whatever the client's settings", func(t *testing.T) {
		var mu sync.Mutex
		seen := map[string]int{}
		monitor := &event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) {
			mu.Lock()
			defer mu.Unlock()
			text := func(path ...string) string { s, _ := e.Command.Lookup(path...).StringValueOK(); return s }
			if e.CommandName == "commitTransaction" || e.CommandName == "aggregate" || e.CommandName == "find" && e.Command.Lookup("startTransaction").Type != 0 {
				seen[e.CommandName+" "+text("writeConcern", "w")+text("readConcern", "level")]++
			}
			if mode := text("$readPreference", "mode"); mode != "" && mode != "primary" && mode != "primaryPreferred" {
				t.Errorf("%s may go to a %s", e.CommandName, mode)
			}
		}}
		p, request := startPots(t, oncetest.Connect(t, oncetest.Database(t), careless().SetMonitor(monitor))), on("a")
		must(p.add.Call(t.Context(), request, Add{Cents: 1}))
		must(p.add.Call(t.Context(), request, Add{Cents: 1}))
		_, err := p.add.Call(t.Context(), on("a"), Add{Cents: -2})
		is(t, err, errInsufficient)
		mu.Lock()
		defer mu.Unlock()
		// The refusal is confirmed by a transaction that only reads.
		equal(t, "commands", fmt.Sprint(seen), "map[aggregate majority:3 commitTransaction majority:2 find majority:1]")
	})

	t.Run("no reply while only the primary has the write", func(t *testing.T) {
		set := must(servers.StartReplicaSet(t.Context(), servers.MongoConfig{Members: 3, ElectionTimeout: time.Minute}))
		t.Cleanup(set.Stop)
		client := must(mongo.Connect(options.Client().ApplyURI(set.URI), careless()))
		t.Cleanup(func() { _ = client.Disconnect(context.Background()) })
		first, twin, request := startPots(t, client.Database("tea")), startPots(t, client.Database("tea")), on("a")
		primary := must(set.Primary(t.Context()))
		secondaries := func(do func(servers.Member) error) {
			for _, member := range set.Members {
				if member != primary {
					ok(t, do(*member))
				}
			}
		}
		secondaries(servers.Member.Freeze)
		answer := later(func() (Pot, error) { return first.add.Call(t.Context(), request, Add{Cents: 5}) })
		for count(t, primary.Client().Database("tea"), "tea_pots_inbox") == 0 {
			time.Sleep(10 * time.Millisecond)
		}
		soon, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := twin.add.Call(soon, request, Add{Cents: 5})
		is(t, err, context.DeadlineExceeded)
		secondaries(servers.Member.Thaw)
		equal(t, "replay", must(twin.add.Call(t.Context(), request, Add{Cents: 5})), must(answer()))
	})
}

func TestPromiseHonestDoubt(t *testing.T) {
	t.Parallel()
	t.Run("a lost reply is asked for again", func(t *testing.T) {
		db := oncetest.Database(t)
		p, proxy := startProxiedPots(t, db)
		dropped := proxy.DropReplies("commitTransaction", 3)
		equal(t, "reply", must(p.addUnguarded.Call(t.Context(), on("a"), Add{Cents: 5})).Balance, 5)
		equal(t, "replies dropped", dropped.Fired(), 3)
		equal(t, "runs", p.runs.Load(), 1)
		equal(t, "balance", balance(t, db, "a"), 5)
	})
	for name, hold := range map[string]func(*wire.Proxy, string, int) *wire.Fault{"it committed": (*wire.Proxy).HoldReplies, "it has yet to": (*wire.Proxy).Hold} {
		t.Run("a retry settles it when "+name, func(t *testing.T) {
			db := oncetest.Database(t)
			p, proxy := startProxiedPots(t, db)
			request, held := on("a"), hold(proxy, "commitTransaction", 1)
			ctx, cancel := context.WithCancel(t.Context())
			go func() { <-held.Hit(); cancel() }()
			_, err := p.add.Call(ctx, request, Add{Cents: 5})
			is(t, err, inbox.ErrOutcomeUnknown)
			retry := later(func() (Pot, error) { return p.addOrLose.Call(t.Context(), on("a"), Add{}) })
			again := later(func() (Pot, error) { return p.add.Call(t.Context(), request, Add{Cents: 5}) })
			held.Release()
			equal(t, "reply", must(again()), Pot{ID: "a", Version: 1, Balance: 5})
			equal(t, "balance", must(retry()).Balance, 5)
		})
	}
	t.Run("a commit that is never answered ends in doubt by itself", func(t *testing.T) {
		t.Parallel()
		db := oncetest.Database(t)
		p, proxy := startProxiedPots(t, db)
		request, dropped := on("a"), proxy.DropReplies("commitTransaction", wire.All)
		_, err := p.add.Call(t.Context(), request, Add{Cents: 5})
		is(t, err, inbox.ErrOutcomeUnknown)
		dropped.Release()
		equal(t, "reply", must(p.add.Call(t.Context(), request, Add{Cents: 5})).Balance, 5)
		equal(t, "runs", p.runs.Load(), 1)
	})
}

// TestMain lets the test binary play a service that is stopped inside a transaction.
func TestMain(m *testing.M) {
	if uri := os.Getenv("VICTIM_URI"); uri != "" {
		client := must(mongo.Connect(options.Client().ApplyURI(uri).SetHosts([]string{os.Getenv("VICTIM_PROXY")}).SetReplicaSet("").SetDirect(true)))
		p := bindPots(client.Database(os.Getenv("VICTIM_DB")), must(manifest.Parse([]byte(potsManifest))), operation.Config{})
		if err := p.Start(context.Background()); err != nil {
			panic(err)
		}
		must(p.add.Call(context.Background(), operation.Request{ID: "victim", Entry: "a"}, Add{Cents: 100}))
		return
	}
	os.Exit(m.Run())
}

// It is not parallel, since it holds the product to a time.
func TestPromiseACrashBlocksNobodyForLong(t *testing.T) {
	for _, fate := range []string{"killed", "frozen", "cut off"} {
		t.Run(fate, func(t *testing.T) {
			db := oncetest.Database(t)
			survivor := startPots(t, db)
			must(survivor.add.Call(t.Context(), on("a"), Add{Cents: 1}))
			proxy := must(wire.Start(oncetest.URI(t)))
			defer proxy.Close()
			committing := proxy.Hold("commitTransaction", 1)
			victim := must(servers.StartProcess(must(servers.Self("VICTIM_URI="+oncetest.URI(t), "VICTIM_PROXY="+proxy.Addr(), "VICTIM_DB="+db.Name()))))
			defer victim.Kill()
			select {
			case <-committing.Hit():
			case <-victim.Done():
				t.Fatal("the victim ended early: ", victim.Wait())
			}
			switch fate {
			case "killed":
				victim.Kill()
			case "frozen":
				ok(t, victim.Freeze())
			case "cut off":
				proxy.BlackHole()
			}

			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			got, err := survivor.addOrLose.Call(ctx, on("a"), Add{Cents: 1})
			ok(t, err)
			equal(t, "balance", got.Balance, 2)

			if fate != "killed" { // it wakes, finds its transaction gone, and tries again
				committing.Release()
				proxy.Heal()
				ok(t, victim.Thaw())
				ok(t, victim.Wait())
			}
			equal(t, "the victim's call", must(survivor.add.Call(t.Context(), operation.Request{ID: "victim", Entry: "a"}, Add{Cents: 100})).Balance, 102)
		})
	}
}

func TestAWriteThatArrivesAfterItWasGivenUpBlocksNobody(t *testing.T) {
	t.Parallel()
	db := oncetest.Database(t)
	p, proxy := startProxiedPots(t, db)
	must(p.addUnguarded.Call(t.Context(), on("a"), Add{}))
	// Only an entity's update, as the call is unguarded; heartbeats wait until a transaction is open.
	delayed := proxy.Hold("update", 1)
	must(p.addUnguarded.Call(t.Context(), on("a"), Add{Cents: 1}))
	equal(t, "writes delayed", delayed.Fired(), 1)
	// Back to the state that the delayed write expects, so that only the server's refusal keeps it from taking the entry.
	must(db.Collection("tea_pots").UpdateByID(t.Context(), "a", bson.M{"$set": bson.M{"VERSION": 1}}))
	delayed.Release()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	for range 200 {
		must(db.Collection("tea_pots").UpdateByID(ctx, "a", bson.M{"$inc": bson.M{"balance": 1}}))
	}
	equal(t, "balance", balance(t, db, "a"), 201)
}

func TestCommandsForACall(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var commands []string
	db := oncetest.Connect(t, oncetest.Database(t), options.Client().SetMonitor(&event.CommandMonitor{
		Started: func(_ context.Context, e *event.CommandStartedEvent) {
			if target, _ := e.Command.Index(0).Value().StringValueOK(); target != "oncebox_sessions" {
				mu.Lock()
				defer mu.Unlock()
				commands = append(commands, e.CommandName)
			}
		},
	}))
	during := func(work func()) []string {
		mu.Lock()
		commands = nil
		mu.Unlock()
		work()
		mu.Lock()
		defer mu.Unlock()
		return commands
	}
	p, request := startPots(t, db), on("a")
	want := "[aggregate bulkWrite commitTransaction]"
	if hello := must(db.RunCommand(t.Context(), bson.M{"hello": 1}).Raw()); hello.Lookup("maxWireVersion").AsInt64() < 25 {
		want = "[aggregate insert insert commitTransaction]"
	}
	equal(t, "a lone call", fmt.Sprint(during(func() { must(p.add.Call(t.Context(), request, Add{})) })), want)
	equal(t, "a duplicate", fmt.Sprint(during(func() { must(p.add.Call(t.Context(), request, Add{})) })), "[aggregate]")
	for name, entries := range map[string]int{"one entry": 1, "many entries": 1000} {
		sent := during(func() {
			together(1000, func(i int) (Pot, error) { return must(p.add.Call(t.Context(), on(fmt.Sprint(i%entries)), Add{})), nil })
		})
		if len(sent) > 1000 {
			t.Errorf("1000 calls at once to %s took %d commands", name, len(sent))
		}
	}
}

func TestCallsWaitingForAConnectionOutliveAReset(t *testing.T) {
	t.Parallel()
	db, proxy := oncetest.Database(t), must(wire.Start(oncetest.URI(t)))
	t.Cleanup(proxy.Close)
	narrow := oncetest.Connect(t, db, proxy.Options().SetMaxPoolSize(1))
	instances := []*pots{startPots(t, narrow), startPots(t, narrow), startPots(t, narrow)}
	for round := range 5 {
		held := proxy.HoldReplies("aggregate", 1)
		go func() { <-held.Hit(); proxy.Reset(); held.Release() }()
		for i, r := range together(len(instances), func(i int) (Pot, error) { return instances[i].add.Call(t.Context(), on(fmt.Sprint(i)), Add{Cents: 1}) }) {
			ok(t, r.err)
			equal(t, fmt.Sprint("balance ", i), r.reply.Balance, int64(round+1))
		}
	}
}

func TestAnEntityWithVeryManyChangedFieldsCommits(t *testing.T) {
	t.Parallel()
	const fields = 30_000
	db := oncetest.Database(t)
	c := component(t, db, anyManifest)
	run := operation.Transition(c, "run", func(_ context.Context, entity *map[string]any, value int) (struct{}, error) {
		for i := range fields {
			(*entity)[fmt.Sprint("f", i)] = value
		}
		return struct{}{}, nil
	})
	start(t, c)
	must(run.Call(t.Context(), on("a"), 1))
	must(run.Call(t.Context(), on("a"), 2))
	equal(t, "a field", stored(t, db, "tea_pots", "a").Lookup("f29999").AsInt64(), 2)
}
