package check

import (
	"slices"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// steps compares what the provider saw of a call, in order, with what its caller was told.
func (c *checker) steps(call *history.Call, seen []history.Sending) {
	var receipts []int64
	for _, s := range seen {
		switch {
		case s.Step > len(receipts):
			c.report(StepsOnce, "step %d of %v was sent before the one ahead of it", s.Step+1, call.Order)
			return
		case s.Step == len(receipts):
			receipts = append(receipts, s.Receipt)
		case s.Receipt != receipts[s.Step]:
			c.report(StepsOnce, "step %d of %v took effect twice, the second time under key %q", s.Step+1, call.Order, s.Key)
		}
	}
	first := call.Acknowledgement()
	if first == nil {
		if len(seen) > 0 && !slices.ContainsFunc(call.Arrivals, func(a history.Arrival) bool { return a.Outcome == history.Parked }) {
			c.report(StepsOnce, "%v made a step, and was neither committed nor parked", call.Order)
		}
		return
	}
	if !slices.Equal(first.Reply.Receipts, receipts) {
		c.report(StepsOnce, "%v answered with receipts %v, and the provider gave %v", call.Order, first.Reply.Receipts, receipts)
	}
	// A run that began after the winner had sent a step, and sent one too, must have taken the lease from it.
	winner := first.Reply.Run
	if held := slices.IndexFunc(seen, func(s history.Sending) bool { return s.Run == winner }); held >= 0 {
		if usurper := slices.IndexFunc(seen, func(s history.Sending) bool { return s.Run > seen[held].At }); usurper >= 0 {
			c.report(OneRunner, "%v was committed by a run on %s, after a run on %s had taken it over",
				call.Order, seen[held].Instance, seen[usurper].Instance)
		}
	}
}
