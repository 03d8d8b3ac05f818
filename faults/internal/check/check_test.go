package check_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/faults/internal/check"
	"github.com/oncebox/oncebox/faults/internal/history"
)

// story is a history that keeps every rule, with names for the parts that tests spoil.
type story struct {
	history.History
	now time.Duration

	first, second, refused, look, transfer, failed, pay *history.Call
}

func (s *story) call(kind history.Kind, cents int64, entries ...string) *history.Call {
	// Calls whose numbers are multiples of eight emit.
	call := &history.Call{Order: history.Order{Number: 8 * len(s.Calls), Kind: kind, Cents: cents, Entries: entries}}
	s.Calls = append(s.Calls, call)
	return call
}

func (s *story) arrive(call *history.Call, outcome history.Outcome, reply history.Reply) *history.Call {
	s.now += 10
	call.Arrivals = append(call.Arrivals, history.Arrival{Began: s.now, Ended: s.now + 5, Result: history.Result{Outcome: outcome, Reply: reply}})
	return call
}

func (s *story) credit(call *history.Call, id string, cents int64) history.Reply {
	stored := s.Stored[id]
	stored.State = history.State{ID: id, Version: stored.Version + 1, Balance: stored.Balance + cents, Sum: stored.Sum + call.Mark(), TopUps: stored.TopUps}
	move := history.Move{Call: call.Number, Version: stored.Version}
	if call.Kind == history.Transfer {
		stored.Moves = append(stored.Moves, history.Move{Call: call.Number, Version: stored.Writes()})
	}
	if call.Emits() {
		s.Journal[id] = history.Stored{Moves: append(s.Journal[id].Moves, move)}
	}
	s.Stored[id] = stored
	return s.read(id)
}

func (s *story) read(id string) history.Reply {
	return history.Reply{States: []history.State{s.Stored[id].State}}
}

func (s *story) deposit(id string, cents int64) *history.Call {
	call := s.call(history.Add, cents, id)
	return s.arrive(call, history.Answered, s.credit(call, id, cents))
}

func newStory() *story {
	s := &story{History: history.History{Stored: map[string]history.Stored{}, Journal: map[string]history.Stored{}}}
	s.first = s.deposit("x", 50)
	s.arrive(s.first, history.Replayed, s.read("x"))
	s.refused = s.arrive(s.call(history.Add, -60, "x"), history.Refused, s.read("x"))
	s.second = s.arrive(s.call(history.Add, -40, "x"), history.Unknown, history.Reply{})
	s.arrive(s.second, history.Replayed, s.credit(s.second, "x", -40))
	s.look = s.arrive(s.call(history.Observe, 0, "x"), history.Answered, s.read("x"))

	s.transfer = s.arrive(s.call(history.Transfer, 5, "x", "y"), history.Unknown, history.Reply{})
	s.credit(s.transfer, "x", -5)
	s.credit(s.transfer, "y", 5)
	s.arrive(s.call(history.Transfer, 1, "x", "y"), history.Unknown, history.Reply{}) // this one did not commit
	s.failed = s.arrive(s.call(history.Once, 7, "y"), history.Failed, history.Reply{})

	s.pay = s.call(history.Steps, 3, "z")
	reply := s.credit(s.pay, "z", 3)
	reply.Run, reply.Receipts = 3, []int64{2, 5}
	s.arrive(s.pay, history.Answered, reply)
	s.Sendings = []history.Sending{
		{Call: s.pay.Number, Step: 0, Key: "a", Run: 1, At: 2, Receipt: 2},
		{Call: s.pay.Number, Step: 0, Key: "a", Run: 3, At: 4, Receipt: 2},
		{Call: s.pay.Number, Step: 1, Key: "b", Run: 3, At: 5, Receipt: 5},
	}
	return s
}

func TestASoundHistoryPasses(t *testing.T) {
	require.Empty(t, check.History(&newStory().History, time.Minute))
}

func TestEachBreachIsFound(t *testing.T) {
	for name, c := range map[string]struct {
		rule  check.Rule
		spoil func(*story)
	}{
		"an acknowledged call is lost":   {check.ExactlyOnce, func(s *story) { delete(s.Stored, "z") }},
		"a call is applied twice":        {check.ExactlyOnce, func(s *story) { s.credit(s.pay, "z", 3) }},
		"a failed call takes effect":     {check.ExactlyOnce, func(s *story) { s.credit(s.failed, "y", 7) }},
		"an entry nobody was told about": {check.ExactlyOnce, func(s *story) { s.credit(s.pay, "stray", 0) }},
		"one call stands in for another": {check.ExactlyOnce, func(s *story) { delete(s.Stored, "z"); s.credit(s.failed, "z", 3) }},
		"half a transfer":                {check.ExactlyOnce, func(s *story) { delete(s.Stored, "y") }},
		"a failed transfer takes effect": {check.ExactlyOnce, func(s *story) { s.transfer.Arrivals[0].Outcome = history.Failed }},
		"two first replies":              {check.ExactlyOnce, func(s *story) { s.first.Arrivals[1].Outcome = history.Answered }},

		"a replay of another run":     {check.EqualReplies, func(s *story) { s.first.Arrivals[1].Reply.Run++ }},
		"a replay of a later state":   {check.EqualReplies, func(s *story) { s.first.Arrivals[1].Reply = s.read("x") }},
		"a reply about another entry": {check.EqualReplies, func(s *story) { s.pay.Entries = []string{"w"} }},

		"a twin refused for its own write": {check.Answered, func(s *story) {
			s.second.Arrivals = append(s.second.Arrivals, s.second.Arrivals[1])
			s.second.Arrivals[2].Outcome = history.Refused
		}},
		"a slow twin told that it lost": {check.Answered, func(s *story) {
			s.first.Arrivals[1] = history.Arrival{Ended: 100, Result: history.Result{Outcome: history.Failed, Lost: true, Dawdled: 50}}
		}},
		"a failure that had committed": {check.HonestErrors, func(s *story) { s.second.Arrivals[0].Outcome = history.Failed }},
		"an error with no excuse":      {check.HonestErrors, func(s *story) { s.failed.Arrivals[0].Outcome = history.Unexpected }},

		"a stale read":                   {check.Linearizable, func(s *story) { s.look.Arrivals[0].Reply = s.first.Arrivals[0].Reply }},
		"a read from the future":         {check.Linearizable, func(s *story) { s.look.Arrivals[0].Began, s.look.Arrivals[0].Ended = 1, 2 }},
		"a refusal of what was due":      {check.Linearizable, func(s *story) { s.refused.Cents = -50 }},
		"a refusal on an undone write":   {check.Linearizable, func(s *story) { s.refused.Arrivals[0].Reply.States[0].Sum++ }},
		"a reply with the wrong balance": {check.Linearizable, func(s *story) { s.pay.Arrivals[0].Reply.States[0].Balance++ }},
		"an overdraft":                   {check.Linearizable, func(s *story) { s.deposit("z", -4) }},
		"writes against the clock": {check.Linearizable, func(s *story) {
			s.now = 0
			s.deposit("z", 1)
		}},

		"an event is lost":           {check.Events, func(s *story) { s.Journal["x"] = history.Stored{Moves: s.Journal["x"].Moves[:1]} }},
		"an event is applied twice":  {check.Events, func(s *story) { s.Journal["x"] = history.Stored{Moves: slices.Repeat(s.Journal["x"].Moves, 2)} }},
		"events change places":       {check.Events, func(s *story) { slices.Reverse(s.Journal["x"].Moves) }},
		"an event without its write": {check.Events, func(s *story) { s.Journal["w"] = s.Journal["x"] }},

		"a step under a second key":    {check.StepsOnce, func(s *story) { s.Sendings[1].Receipt = 4 }},
		"a step is skipped":            {check.StepsOnce, func(s *story) { s.Sendings = s.Sendings[:2] }},
		"steps change places":          {check.StepsOnce, func(s *story) { slices.Reverse(s.Sendings) }},
		"a step is lost track of":      {check.StepsOnce, func(s *story) { s.Sendings = append(s.Sendings, history.Sending{Call: s.failed.Number}) }},
		"a replaced runner commits it": {check.OneRunner, func(s *story) { s.pay.Arrivals[0].Reply.Run = 1 }},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStory()
			c.spoil(s)
			require.Contains(t, broken(s, time.Minute), c.rule)
		})
	}
}

func TestManyOverlappingCallsAreOrderedInTimeOrFail(t *testing.T) {
	s := newStory()
	for range 2000 {
		write := s.deposit("hot", 1)
		read := s.arrive(s.call(history.Observe, 0, "hot"), history.Answered, s.read("hot"))
		write.Arrivals[0].Ended += 2000
		read.Arrivals[0].Ended += 2000
	}
	require.Empty(t, broken(s, time.Minute))
	require.Contains(t, broken(s, time.Nanosecond), check.CheckerFinished)
}

func broken(s *story, limit time.Duration) (rules []check.Rule) {
	for _, violation := range check.History(&s.History, limit) {
		rules = append(rules, violation.Rule)
	}
	return rules
}
