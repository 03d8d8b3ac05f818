package main

import (
	"bytes"
	"context"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

var tiny = workload{callers: 2, entries: 20}

func execute(t *testing.T, rows []row, args ...string) (string, error) {
	t.Helper()
	cmd, err := parseCommand(args, io.Discard)
	if err != nil {
		return "", err
	}
	var stdout bytes.Buffer
	err = cmd.execute(t.Context(), rows, &stdout, t.Output())
	return stdout.String(), err
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// untilAnswered makes a round last for some calls rather than for some time, so that it holds on any machine.
func untilAnswered(ctx context.Context, s *stage) (figures, error) {
	return s.load(ctx, func(ctx context.Context) (err error) {
		for enough := s.total() + 20; err == nil && s.total() < enough; {
			err = pause(ctx, time.Millisecond)
		}
		return err
	})
}

// spoiledAfterRound changes the database between the side's round and its check.
func spoiledAfterRound(of side, spoil func(context.Context, *mongo.Database) error) side {
	return of.measured(func(ctx context.Context, s *stage) (figures, error) {
		f, err := untilAnswered(ctx, s)
		if err != nil {
			return nil, err
		}
		return f, spoil(ctx, s.db)
	})
}

func TestRowRunsFromFlagsToPageAndChart(t *testing.T) {
	t.Parallel()
	rows := []row{{
		name: "tiny", title: "a tiny row & no more", work: workload{callers: 1, entries: 20},
		targets: []target{{of: toa.name, figure: commands, relation: atLeast, bound: 5}, {figure: commands, relation: under, bound: 1}},
	}}
	for _, s := range []side{oncebox, tight, toa, ceiling} {
		rows[0].sides = append(rows[0].sides, s.measured(untilAnswered))
	}
	output, err := execute(t, rows, "-rounds", "1", "-for", "10ms", "-json")
	if err != nil {
		t.Fatalf("a missed target must not fail the run: %v", err)
	}

	page := write(t, "page.md", "above\n"+beginMarker+"\nstale\n"+endMarker+"\nbelow\n")
	chart := write(t, "chart.svg", "")
	table, err := execute(t, nil, "-from", write(t, "run.json", output), "-markdown", page, "-chart", chart)
	if err != nil {
		t.Fatal(err)
	}
	contains(t, table, "commands/call ≥ 5: met", "commands/call < 1: MISSED", "MongoDB ", "ceiling")
	rewritten := string(must(os.ReadFile(page)))
	contains(t, rewritten, "above\n"+beginMarker, "| a tiny row & no more | oncebox |", endMarker+"\nbelow\n")
	if strings.Contains(rewritten, "stale") {
		t.Errorf("the old table is still there:\n%s", rewritten)
	}
	var drawn struct {
		Labels []string `xml:"text"`
	}
	if err := xml.Unmarshal(must(os.ReadFile(chart)), &drawn); err != nil {
		t.Fatal(err)
	}
	contains(t, strings.Join(drawn.Labels, "\n"), "a tiny row & no more", " tight")
}

func TestRunFailsWhenStorageDiffersFromWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	spoiled := func(name string, spoil func(context.Context, *mongo.Database) error) row {
		return row{name: name, work: tiny, sides: []side{spoiledAfterRound(oncebox, spoil)}}
	}
	_, err := execute(t, []row{
		spoiled("balance", func(ctx context.Context, db *mongo.Database) error {
			_, err := db.Collection(potsCollection).UpdateByID(ctx, entryID(7), bson.M{"$inc": bson.M{"balance": 1}})
			return err
		}),
		spoiled("record", func(ctx context.Context, db *mongo.Database) error {
			_, err := db.Collection(inboxCollection).DeleteOne(ctx, bson.M{})
			return err
		}),
	}, "-rounds", "1", "-for", "10ms")
	if err == nil {
		t.Fatal("the run passed")
	}
	contains(t, err.Error(), "balance failed: oncebox, round 1: entry "+entryID(7)+" has a balance of", "record failed: oncebox, round 1: the inbox has")
}

func TestMistakenFlagsAreRefusedBeforeAnythingRuns(t *testing.T) {
	t.Parallel()
	for want, args := range map[string][]string{
		"no row matches":      {"-filter", "nothing"},
		`no side "tihgt"`:     {"-sides", "oncebox,tihgt"},
		"-rounds must be":     {"-rounds", "0"},
		"unexpected argument": {"hot"},
		"needs the line":      {"-markdown", write(t, "page.md", "no markers")},
		"not the output of":   {"-from", write(t, "run.json", "work  side")},
	} {
		if _, err := execute(t, mainRows(), args...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got error %v, want one with %q", args, err, want)
		}
	}
}

func TestHistogramIsWithinAPercent(t *testing.T) {
	t.Parallel()
	var h histogram
	for i := range 1000 {
		h.add(time.Duration(i+1) * time.Millisecond)
	}
	for quantile, want := range map[float64]float64{0.5: 500, 0.99: 990} {
		if got := h.milliseconds(quantile); got < want*0.99 || got > want*1.01 {
			t.Errorf("quantile %v: got %v ms, want %v", quantile, got, want)
		}
	}
}
