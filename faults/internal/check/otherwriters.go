package check

import (
	"cmp"
	"slices"
)

// otherWriters checks that each acknowledged top-up of an entry is still stored, and that every call which began after it saw it.
func (c *checker) otherWriters(e *entry) {
	stored, traced := c.Stored[e.id], map[int]bool{}
	for _, move := range stored.Moves {
		traced[move.Call] = true
	}
	var topUps []*access
	for _, a := range e.accesses {
		if a.call.Kind.Outside() && !a.unanswered {
			topUps = append(topUps, a)
			if !traced[a.call.Number] || stored.TopUps < a.state.TopUps {
				c.report(OtherWriters, "%v, which is lost: MongoDB holds %+v", a, stored.State)
			}
		}
	}
	if len(topUps) == 0 {
		return
	}

	slices.SortFunc(topUps, func(a, b *access) int { return cmp.Compare(a.ended, b.ended) })
	byStart := slices.SortedFunc(slices.Values(e.accesses), func(a, b *access) int { return cmp.Compare(a.began, b.began) })
	var latest *access // of the top-ups that were acknowledged before the access began
	for _, a := range byStart {
		for ; len(topUps) > 0 && topUps[0].ended < a.began; topUps = topUps[1:] {
			if latest == nil || topUps[0].state.TopUps > latest.state.TopUps {
				latest = topUps[0]
			}
		}
		if latest != nil && !a.unanswered && a.topUpsSeen() < latest.state.TopUps {
			c.report(OtherWriters, "%v, which overlooks that %v", a, latest)
		}
	}
}

// topUpsSeen is how many top-ups the entry had had when the access reached it.
func (a *access) topUpsSeen() int64 {
	if a.call.Kind.Outside() {
		return a.state.TopUps - 1
	}
	return a.state.TopUps
}
