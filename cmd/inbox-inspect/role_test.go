package main_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/rs/zerolog"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/step"
)

// documentedRole is the command that creates a role as the manual gives it.
func documentedRole(name string) bson.D {
	manual := must(os.ReadFile("../../docs/operating.md"))
	role := parse(string(regexp.MustCompile(`(?s)db\.createRole\((\{\s*"role": "` + name + `".*?\n\})\)`).FindSubmatch(manual)[1]))
	role[0].Key = "createRole"
	return role
}

// role NAME creates a role of the manual.
func (w *world) role(ts *testscript.TestScript, args []string) {
	ts.Check(w.db.RunCommand(context.Background(), documentedRole(args[0])).Err())
}

func TestTheDocumentedRoleRunsAService(t *testing.T) {
	t.Parallel()
	// With this limit, only killSessions can free the dead process's transaction in time.
	set := must(servers.StartReplicaSet(t.Context(), servers.MongoConfig{Auth: true, Parameters: map[string]string{"transactionLifetimeLimitSeconds": "3600"}}))
	defer set.Stop()
	root := set.Members[0].Client().Database("shop")
	must(root.RunCommand(t.Context(), documentedRole("teaPots")).Raw())
	must(root.RunCommand(t.Context(), parse(fmt.Sprintf(`{"createUser": "pots", "pwd": %q, "roles": ["teaPots"]}`, password))).Raw())

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	serve(ctx, t, asUser(set.URI, "shop", "pots"))

	for _, name := range []string{"oncebox_markers", "oncebox_sequences"} {
		if must(root.Collection(name).CountDocuments(ctx, bson.D{})) == 0 {
			t.Errorf("nothing was written to %s, so its privileges were not tried", name)
		}
	}
	// The library gets by without some commands, such as its change stream, so the server is asked.
	if refusal := regexp.MustCompile(`not authorized on .{0,200}`).Find(must(os.ReadFile(set.Members[0].LogPath()))); refusal != nil {
		t.Errorf("the server refused a command: %s", refusal)
	}
}

// serve uses every part of the library, starting from an empty database.
func serve(ctx context.Context, t *testing.T, uri string) {
	check := func(what string, err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("%s: %v", what, err)
		}
	}
	start := func(opts ...*options.ClientOptions) (*service, *mongo.Database) {
		client := must(mongo.Connect(append([]*options.ClientOptions{options.Client().ApplyURI(uri)}, opts...)...))
		s := newService(client.Database("shop"), zerolog.Nop())
		t.Cleanup(func() { _, _ = s.Stop(t.Context()), client.Disconnect(t.Context()) }) // that context has ended, so neither waits
		check("start", s.Start(ctx))
		return s, client.Database("shop")
	}
	s, db := start()
	published := make(chan outbox.Event, 16)
	relay := must(outbox.NewRelay(s.Component, outbox.PublisherFunc(func(_ context.Context, e outbox.Event) error {
		published <- e
		return nil
	}), outbox.Config{}))
	check("start the relay", relay.Start(ctx))
	defer func() { _ = relay.Stop(ctx) }()
	charge := func(id string, want int64) {
		t.Helper()
		if got, err := s.charge.Call(ctx, request(id), 500); err != nil || got.Balance != want {
			t.Fatalf("charge %s: got %v, %v; want %d", id, got, err, want)
		}
	}
	charge("first", 500)
	charge("first", 500)

	proxy := must(wire.Start(uri))
	defer proxy.Close()
	dead, _ := start(proxy.Options())
	committing := proxy.Hold("commitTransaction", wire.All)
	go func() { _, _ = dead.charge.Call(ctx, request("lost"), 7) }()
	select {
	case <-committing.Hit():
	case <-ctx.Done():
		t.Fatal("the second instance never reached its commit")
	}
	proxy.BlackHole()
	charge("second", 1000)

	for seen := false; !seen; {
		select {
		case e := <-published:
			seen = bytes.Contains(e.Payload, []byte("1000"))
		case <-ctx.Done():
			t.Fatal("the second event was never published")
		}
	}
	check("stop the relay", relay.Stop(ctx))

	s.answer(with(errors.New("timed out")))
	if _, err := s.subscribe.Call(ctx, request("steps"), "gold"); !errors.Is(err, step.ErrInDoubt) {
		t.Fatalf("an unanswered step: %v", err)
	}
	check("sweep", s.SweepSteps(ctx))
	s.answer(with(nil))
	_, err := s.subscribe.Call(ctx, request("steps"), "gold")
	check("finish the steps", err)

	box, err := inbox.Open(ctx, db.Collection("tea_pots"), inbox.Config{})
	check("open a box", err)
	_, err = inbox.Once(ctx, box, "add", "boxed", func(ctx context.Context) (int, error) {
		_, err := db.Collection("tea_pots").InsertOne(ctx, bson.M{"_id": "pot-2"})
		return 1, err
	})
	check("once", err)

	type cup struct {
		ID    string `bson:"_id"`
		Fills int    `bson:"fills"`
	}
	cups, err := inbox.Track[cup](ctx, box, db.Collection("cups"))
	check("track", err)
	once := func(id chain.ID, callback func(context.Context) error) {
		t.Helper()
		_, err := inbox.Once(ctx, box, "cups", id, func(ctx context.Context) (bool, error) { return true, callback(ctx) })
		check(string(id), err)
	}
	once("insert", func(ctx context.Context) error {
		return errors.Join(cups.Insert(ctx, &cup{ID: "read"}), cups.Insert(ctx, &cup{ID: "changed"}))
	})
	// A document that is only read takes markers, and an event under a key takes a counter.
	for _, id := range []chain.ID{"fill", "refill"} {
		once(id, func(ctx context.Context) error {
			both, err := cups.GetMany(ctx, []string{"read", "changed"})
			if err != nil {
				return err
			}
			both[1].Fills++
			return outbox.EmitFor(ctx, "changed", "filled", both[1].Fills)
		})
	}
	once("delete", func(ctx context.Context) error { return cups.Delete(ctx, "changed") })
	check("stop", errors.Join(box.Close(ctx), s.Stop(ctx)))
}
