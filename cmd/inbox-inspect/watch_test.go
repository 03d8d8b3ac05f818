package main_test

import (
	"bufio"
	"encoding/json"
	"os"
	"runtime"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/internal/testkit/wire"
	"github.com/oncebox/oncebox/oncetest"
)

func TestWatchShowsChangesAndOutlastsAnOutage(t *testing.T) {
	t.Parallel()
	db, proxy := oncetest.Database(t), must(wire.Start(admin.URI(t)))
	defer proxy.Close()
	cmd := command(proxy.URI(db.Name()), "stats", "--watch", "--interval=20ms", "--timeout=8s", "--json")
	lines := bufio.NewScanner(must(cmd.StdoutPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cmd.Process.Kill() }()

	type frame struct {
		Inboxes []struct{ Calls int }
		Error   struct{ Code string }
	}
	await := func(what string, seen func(frame) bool) {
		t.Helper()
		for lines.Scan() {
			var f frame
			if err := json.Unmarshal(lines.Bytes(), &f); err != nil {
				t.Fatalf("%v: %s", err, lines.Text())
			}
			if seen(f) {
				return
			}
		}
		t.Fatalf("the watch ended before %s", what)
	}
	counted := func(f frame) bool { return len(f.Inboxes) == 1 && f.Inboxes[0].Calls == 1 }
	await("its first frame", func(f frame) bool { return f.Inboxes != nil })
	must(db.Collection("pots_inbox").InsertOne(t.Context(), bson.M{"_id": "a", "reply": bson.M{}}))
	await("the new record", counted)
	proxy.BlackHole()
	await("the outage", func(f frame) bool { return f.Error.Code == "connection" })
	proxy.Heal()
	await("the recovery", counted)

	if runtime.GOOS != "windows" {
		_ = cmd.Process.Signal(os.Interrupt) // Wait reports a process that is gone
		for lines.Scan() {
		}
		if err := cmd.Wait(); err != nil {
			t.Errorf("after an interrupt: %v", err)
		}
	}
}
