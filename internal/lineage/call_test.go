package lineage_test

import (
	"context"
	"errors"
	"regexp"
	"testing"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/lineage"
)

func TestDifferentCallsHaveDifferentIdentities(t *testing.T) {
	next := func(ctx context.Context, operation, entry string) chain.ID {
		id, err := lineage.Next(ctx, "", lineage.Target{Operation: operation, Entry: entry})
		if err != nil {
			t.Fatal(err)
		}
		return id
	}
	serve := func(id chain.ID, operation string) context.Context {
		return lineage.Serve(t.Context(), &lineage.Invocation{ID: id, Operation: operation})
	}
	run := serve("parent", "a")
	first := next(run, "b", "x")
	seen := map[chain.ID]bool{}
	for i, id := range []chain.ID{
		first, next(run, "b", "x"), next(run, "b", "y"), next(run, "c", "x"), next(serve("parent", "z"), "b", "x"), next(serve("other", "a"), "b", "x"),
		chain.New(), chain.New(), chain.Of("ab", "c"), chain.Of("a", "bc"), chain.Of("\xff"), chain.Of("\xfe"),
	} {
		if seen[id] || !regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString(string(id)) {
			t.Errorf("case %d: %q is malformed or taken", i, id)
		}
		seen[id] = true
	}
	if again := next(serve("parent", "a"), "b", "x"); again != first {
		t.Errorf("a rerun derived %s, not %s", again, first)
	}
}

func TestACallCannotWaitForItself(t *testing.T) {
	ctx := lineage.Serve(t.Context(), &lineage.Invocation{ID: "one", Operation: "a"})
	if _, err := lineage.Next(ctx, "one", lineage.Target{Operation: "a", Once: true}); !errors.Is(err, chain.ErrLoop) {
		t.Fatal(err)
	}
}
