package check

import (
	"math"
	"slices"
	"time"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// entry is all that calls did to one entry.
type entry struct {
	id       string
	accesses []*access
}

// access is one call's write to an entry, or one arrival's read of it.
type access struct {
	call *history.Call
	// place is the entry's place among the call's.
	place        int
	began, ended time.Duration
	// committed is set if the call took effect. It may have only read this entry.
	committed, writes bool
	// state is what was read or left. Of a write with no reply, only the count of writes is known.
	state history.State
	// guarantee is what a payment saw in its guarantor's wallet.
	guarantee  int64
	unanswered bool
}

func (c *checker) entry(id string) *entry {
	if c.entries[id] == nil {
		c.entries[id] = &entry{id: id}
	}
	return c.entries[id]
}

// collect files a call's accesses under their entries.
func (c *checker) collect(call *history.Call) {
	began := time.Duration(math.MaxInt64)
	for _, a := range call.Arrivals {
		began = min(began, a.Began)
		if a.Outcome == history.Refused || a.Outcome.Acknowledged() && call.Kind == history.Observe {
			c.file(access{call: call, began: a.Began, ended: a.Ended}, a.Reply.States)
		}
	}
	switch first := call.Acknowledgement(); {
	case call.Kind == history.Observe:
	case first != nil:
		// Whichever arrival made the write, it came after the first was sent and before any was answered.
		c.file(access{call: call, began: began, ended: first.Ended, committed: true}, first.Reply.States)
	case call.Kind.Traced() && call.Doubted():
		if traces := c.traces(call); len(traces) == len(call.Entries) {
			c.file(access{call: call, began: began, ended: math.MaxInt64, committed: true, unanswered: true}, traces)
		} else if len(traces) > 0 {
			c.report(ExactlyOnce, "%v changed only %s", call.Order, traces[0].ID)
		}
	}
}

func (c *checker) file(a access, states []history.State) {
	ids := make([]string, len(states))
	if a.call.Kind == history.Pay && len(states) > 0 {
		a.guarantee = states[len(states)-1].Balance
	}
	for place, state := range states {
		a.writes = a.committed && a.call.Changes(place)
		a.place, a.state, ids[place] = place, state, state.ID
		e := c.entry(state.ID)
		e.accesses = append(e.accesses, new(a))
	}
	if a.call.Kind != history.Open && !slices.Equal(ids, a.call.Entries) {
		c.report(EqualReplies, "%v got a reply about %v", a.call.Order, ids)
	}
}

// traces returns the versions that a transfer or a top-up wrote.
func (c *checker) traces(call *history.Call) (states []history.State) {
	for _, id := range call.Entries {
		moves := c.Stored[id].Moves
		if at := slices.IndexFunc(moves, func(m history.Move) bool { return m.Call == call.Number }); at >= 0 {
			states = append(states, history.State{ID: id, Version: moves[at].Version})
		}
	}
	return states
}

// totals compares an entry as stored with one application of each call that is known to have changed it.
func (c *checker) totals(e *entry) {
	due := history.State{ID: e.id}
	for _, a := range e.accesses {
		if a.writes {
			due, _ = a.apply(due)
		}
	}
	stored := c.Stored[e.id].State
	if stored.ID = e.id; stored != due {
		c.report(ExactlyOnce, "the calls that took effect add up to %+v, and MongoDB holds %+v", due, stored)
	}
}

// apply is the model: the state that the call leaves, and whether it should go through at all.
func (a *access) apply(state history.State) (_ history.State, allowed bool) {
	if a.call.Kind.Outside() {
		state.TopUps++
	} else {
		state.Version++
	}
	if a.call.Kind == history.Label {
		state.Label = int64(a.call.Number)
		return state, state.Version > 1
	}
	cents := a.call.Cents
	if (a.call.Kind == history.Transfer || a.call.Kind == history.Pay) && a.place == 0 {
		cents = -cents
	}
	state.Balance, state.Sum = state.Balance+cents, state.Sum+a.call.Mark()
	// A wallet may be overdrawn, so only a debit is held to the balance.
	return state, cents >= 0 || state.Balance+a.guarantee >= 0
}
