// Package check judges a history. It shares no code with the service or with
// Oncebox, and never reads the inbox.
package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// Rule names what a history must satisfy.
type Rule string

const (
	ExactlyOnce     Rule = "exactly once"
	EqualReplies    Rule = "equal replies"
	Answered        Rule = "a duplicate is answered"
	HonestErrors    Rule = "honest errors"
	Linearizable    Rule = "linearizable"
	Serializable    Rule = "serializable"
	OtherWriters    Rule = "other writers count"
	Events          Rule = "each event once, in order"
	StepsOnce       Rule = "each step once"
	OneRunner       Rule = "one runner"
	CheckerFinished Rule = "the checker finished"
)

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

type checker struct {
	*history.History
	entries    map[string]*entry
	violations []Violation
}

// History returns every violation. An entry whose order is not settled within limit is one.
func History(h *history.History, limit time.Duration) []Violation {
	c := &checker{History: h, entries: map[string]*entry{}}
	sent := map[int][]history.Sending{}
	for _, s := range h.Sendings {
		sent[s.Call] = append(sent[s.Call], s)
	}
	for _, call := range h.Calls {
		c.steps(call, sent[call.Number])
		c.replies(call)
		c.collect(call)
	}
	for id := range h.Stored {
		c.entry(id)
	}
	for id := range h.Journal {
		c.entry(id)
	}
	for _, e := range c.entries {
		slices.SortFunc(e.accesses, byVersion)
		c.events(e)
		c.totals(e)
		c.otherWriters(e)
		c.order(e, limit)
	}
	c.serializable()
	return c.violations
}

func (c *checker) report(rule Rule, format string, args ...any) {
	c.violations = append(c.violations, Violation{rule, fmt.Sprintf(format, args...)})
}

// replies compares what the arrivals of one call were told.
func (c *checker) replies(call *history.Call) {
	first, fresh := call.Acknowledgement(), 0
	for _, a := range call.Arrivals {
		switch a.Outcome {
		case history.Unexpected:
			c.report(HonestErrors, "%v failed at %v with: %s", call.Order, a.Ended, a.Error)
		case history.Answered:
			fresh++
		}
		if a.Outcome.Acknowledged() && !a.Reply.Equal(first.Reply) {
			c.report(EqualReplies, "%v got %+v at %v, and %+v at %v", call.Order, first.Reply, first.Ended, a.Reply, a.Ended)
		}
		switch {
		case first == nil:
		case (a.Outcome == history.Refused || a.Lost) && a.Began+a.Dawdled > first.Ended:
			c.report(Answered, "%v was answered at %v, yet a duplicate that ran after that lost or was refused at %v", call.Order, first.Ended, a.Ended)
		case a.Outcome == history.Refused && a.Reply.States[0].Version >= first.Reply.States[0].Version:
			c.report(Answered, "%v left %+v, yet was refused at %v on %+v", call.Order, first.Reply.States, a.Ended, a.Reply.States)
		}
	}
	switch {
	case fresh > 1:
		c.report(ExactlyOnce, "%d arrivals of %v were each told that they were the first", fresh, call.Order)
	case fresh == 0 && first != nil && !call.Doubted() && !call.Kind.HasSteps():
		c.report(HonestErrors, "%v was replayed, yet every other arrival was told that it changed nothing", call.Order)
	}
}
