package check

import (
	"cmp"
	"fmt"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// byVersion is the one order worth trying. Each reply names its version, so writes
// have no other; and if reads of one version fit in any order, they fit in that of their starts.
func byVersion(a, b *access) int {
	if a.state.Writes() == b.state.Writes() && a.writes != b.writes {
		if a.writes {
			return -1
		}
		return 1
	}
	return cmp.Or(cmp.Compare(a.state.Writes(), b.state.Writes()), cmp.Compare(a.began, b.began))
}

// progress is an entry's state after its first so many accesses.
type progress struct {
	state history.State
	taken int
}

// order checks that an entry's accesses, sorted by version, fit both the model and
// the clock. Offering porcupine only that order keeps its search linear.
func (c *checker) order(e *entry, limit time.Duration) {
	operations := make([]porcupine.Operation, len(e.accesses))
	for i, a := range e.accesses {
		operations[i] = porcupine.Operation{Input: i, Call: int64(a.began), Return: int64(a.ended)}
	}
	furthest := progress{state: history.State{ID: e.id}}
	start := furthest
	model := porcupine.Model{
		Init: func() any { return start },
		Step: func(state, input, _ any) (bool, any) {
			at := state.(progress)
			if input != at.taken {
				return false, state
			}
			next, fits := e.accesses[at.taken].follows(at.state)
			if fits {
				furthest = progress{next, at.taken + 1}
			}
			return fits, progress{next, at.taken + 1}
		},
	}
	switch porcupine.CheckOperationsTimeout(model, operations, limit) {
	case porcupine.Unknown:
		c.report(CheckerFinished, "the %d accesses to %s were not ordered within %v", len(operations), e.id, limit)
	case porcupine.Illegal:
		c.report(Linearizable, "%s", e.explain(furthest))
	}
}

// follows returns the state after an access, and whether the model gives what its caller was told.
func (a *access) follows(state history.State) (history.State, bool) {
	next, allowed := a.apply(state)
	switch {
	case a.unanswered:
		return next, allowed && next.Writes() == a.state.Writes()
	case a.writes:
		return next, allowed && next == a.state
	case a.call.Kind == history.Observe || a.place > 0:
		return state, state == a.state
	}
	return state, state == a.state && !allowed
}

func (e *entry) explain(stuck progress) string {
	next := e.accesses[stuck.taken]
	if _, fits := next.follows(stuck.state); fits {
		for _, later := range e.accesses[stuck.taken:] {
			if later.ended < next.began {
				return fmt.Sprintf("%v, after %v", next, later)
			}
		}
	}
	return fmt.Sprintf("%v, which does not follow from %+v", next, stuck.state)
}

func (a *access) String() string {
	verb := "saw"
	if a.writes {
		verb = "left"
	}
	return fmt.Sprintf("%v %s %+v between %v and %v", a.call.Order, verb, a.state, a.began, a.ended)
}
