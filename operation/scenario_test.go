package operation_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/testkit/admin"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
)

// TestScenarios runs the scripts in testdata/scenarios, whose README lists the commands.
func TestScenarios(t *testing.T) {
	t.Parallel()
	scripts := must(filepath.Glob("../testdata/scenarios/*.txt"))
	equal(t, "there are scripts", len(scripts) > 0, true)
	for _, script := range scripts {
		t.Run(filepath.Base(script), func(t *testing.T) {
			t.Parallel()
			s := &scenario{t: t, db: oncetest.Database(t)}
			for i, line := range strings.Split(string(must(os.ReadFile(script))), "\n") {
				if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
					continue
				}
				command, want, _ := strings.Cut(line, "=>")
				equal(t, fmt.Sprintf("%s:%d: %s", script, i+1, command), s.do(strings.Fields(command)), strings.TrimSpace(want))
			}
		})
	}
}

type scenario struct {
	t    *testing.T
	db   *mongo.Database
	pots *pots
}

func (s *scenario) do(words []string) string {
	t, records := s.t, s.db.Collection("tea_pots_inbox", options.Collection().SetReadConcern(readconcern.Majority()))
	switch args := words[1:]; words[0] {
	case "start":
		var config operation.Config
		if len(args) > 0 {
			file := filepath.Join(t.TempDir(), "context.toa.yaml")
			ok(t, os.WriteFile(file, []byte("name: tea\ninbox: {retention: "+args[0]+"}"), 0o600))
			config.Context = must(manifest.LoadContext(file, ""))
		}
		s.pots = bindPots(s.db, parse(t, potsManifest), config)
		start(t, s.pots.Component)
	case "region":
		s.db = oncetest.Database(t)
	case "call":
		return s.call(args)
	case "balance":
		return fmt.Sprint(balance(t, s.db, args[0]))
	case "records":
		return fmt.Sprint(count(t, s.db, records.Name()))
	case "runs":
		return fmt.Sprint(s.pots.runs.Load())
	case "window":
		record := stored(t, s.db, records.Name(), args[0])
		return fmt.Sprint(record.Lookup("expires").Time().Sub(record.Lookup("at").Time()).Seconds())
	case "record":
		insert(t, s.db, records.Name(), strings.Join(args, " "))
	case "age":
		// Time passes for the record alone; the server's own TTL monitor has to remove it.
		must(admin.Of(t, s.db).Collection(records.Name()).UpdateByID(t.Context(), args[0], bson.A{bson.M{"$set": bson.M{"expires": bson.M{"$subtract": bson.A{"$expires", 1000 * must(strconv.Atoi(args[1]))}}}}}))
	case "await-expiry":
		ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
		defer cancel()
		for must(records.CountDocuments(ctx, bson.M{"_id": args[0]})) > 0 {
			time.Sleep(50 * time.Millisecond)
		}
	default:
		t.Fatalf("unknown command %q", words[0])
	}
	return ""
}

func (s *scenario) call(args []string) string {
	operations := map[string]*operation.Operation[Add, Pot]{"add": s.pots.add, "addOrLose": s.pots.addOrLose, "addUnguarded": s.pots.addUnguarded, "addForADay": s.pots.addForADay}
	in := Add{Cents: int64(must(strconv.Atoi(args[3])))}
	in.Then = func(ctx context.Context, _ *Pot) error {
		for _, step := range args[4:] {
			if target, entry, calls := strings.Cut(step, ":"); calls {
				if _, err := operations[target].Call(ctx, operation.Request{Entry: entry}, Add{Cents: 1}); err != nil {
					return err
				}
			} else if step == "discard" {
				operation.Discard(ctx)
			} else {
				return errors.New(step)
			}
		}
		return nil
	}
	reply, err := operations[args[0]].Do(s.t.Context(), operation.Request{ID: chain.ID(strings.Trim(args[1], "-")), Entry: args[2]}, in)
	for name, known := range map[string]error{
		"unstamped": inbox.ErrUnstamped, "reused": inbox.ErrIdentityReused, "damaged": inbox.ErrDamagedRecord, "unrepeatable": operation.ErrUnrepeatable,
	} {
		if errors.Is(err, known) {
			return name
		}
	}
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(map[bool]string{true: "replayed "}[reply.Replayed], reply.Output.Balance)
}
