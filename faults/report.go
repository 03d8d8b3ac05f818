package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/oncebox/oncebox/faults/internal/check"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/faults/internal/schedule"
)

// examples is how many violations of each rule are printed.
const examples = 5

// Rules about the run itself. The checker has those about its history.
const (
	writableAgain check.Rule = "writable again"
	exercised     check.Rule = "everything was exercised"
)

type report struct {
	seed       uint64
	took       time.Duration
	history    *history.History
	schedule   *schedule.Schedule
	violations []check.Violation
}

// print reports whether the run passed.
func (r *report) print(out io.Writer) bool {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nseed %d, %v\n\n", r.seed, r.took.Round(time.Second))
	r.printCalls(table)
	r.printFaults(table)
	table.Flush()

	fmt.Fprintf(out, "\nviolations: %d\n", len(r.violations))
	byRule := map[check.Rule][]string{}
	for _, v := range r.violations {
		byRule[v.Rule] = append(byRule[v.Rule], v.Detail)
	}
	for _, rule := range slices.Sorted(maps.Keys(byRule)) {
		details := byRule[rule]
		fmt.Fprintf(out, "%s: %d\n", rule, len(details))
		for _, detail := range details[:min(len(details), examples)] {
			fmt.Fprintf(out, "  %s\n", detail)
		}
	}
	return len(r.violations) == 0
}

func (r *report) violated(rule check.Rule, format string, args ...any) {
	r.violations = append(r.violations, check.Violation{Rule: rule, Detail: fmt.Sprintf(format, args...)})
}

type tally struct {
	calls, duplicates int
	outcomes          [history.Unexpected + 1]int
}

func (t *tally) add(call *history.Call) {
	t.calls++
	t.duplicates += max(len(call.Arrivals)-1, 0)
	for _, arrival := range call.Arrivals {
		t.outcomes[arrival.Outcome]++
	}
}

func (t *tally) print(out io.Writer, name string) {
	fmt.Fprintf(out, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\n", name, t.calls, t.duplicates, t.outcomes[history.Answered],
		t.outcomes[history.Replayed], t.outcomes[history.Refused], t.outcomes[history.Failed], t.outcomes[history.Unknown], t.outcomes[history.Parked])
}

func (r *report) printCalls(out io.Writer) {
	var all tally
	var kinds [history.Kinds]tally
	for _, call := range r.history.Calls {
		all.add(call)
		kinds[call.Kind].add(call)
	}
	fmt.Fprintln(out, "kind\tcalls\tduplicates\tanswered\treplayed\trefused\tfailed\tunknown\tparked")
	for kind := range history.Kinds {
		kinds[kind].print(out, kind.String())
		if kinds[kind].outcomes[history.Answered] == 0 {
			r.violated(exercised, "no call of kind %s was answered", kind)
		}
	}
	all.print(out, "all")
	fmt.Fprintf(out, "\n%d events applied, %d requests to the provider\n", r.history.Applied(), len(r.history.Sendings))
}

func (r *report) printFaults(out io.Writer) {
	var overall schedule.Stall
	longest := map[string]time.Duration{}
	for _, stall := range r.schedule.Stalls {
		longest[stall.After] = max(longest[stall.After], stall.Took)
		overall.Took, overall.Charged = max(overall.Took, stall.Took), max(overall.Charged, stall.Charged)
		if stall.Late != nil {
			r.violated(writableAgain, "%s: %d entries, such as %s, were unwritable past %v; the wait lasted %.1fs; old transactions: %v",
				stall.After, len(stall.Late), stall.Late[0], schedule.Promise, stall.Took.Seconds(), stall.Holders)
		}
	}
	total := 0
	fmt.Fprintln(out, "\nfault\tfired\tlongest stall")
	for _, fault := range r.schedule.Faults {
		stall := "-"
		if took, measured := longest[fault.Name]; measured {
			stall = fmt.Sprintf("%.1fs", took.Seconds())
		}
		fmt.Fprintf(out, "%s\t%d\t%s\n", fault.Name, fault.Fired, stall)
		if total += fault.Fired; fault.Fired == 0 {
			r.violated(exercised, "%q never fired, in %d tries", fault.Name, fault.Missed)
		}
	}
	fmt.Fprintf(out, "all\t%d\t%.1fs (%.1fs without the time in which MongoDB was slow)\n", total, overall.Took.Seconds(), overall.Charged.Seconds())
}
