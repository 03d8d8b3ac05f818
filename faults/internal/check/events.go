package check

import (
	"slices"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// events compares an entry's page in the journal with the events of its writes, which are sorted by version.
func (c *checker) events(e *entry) {
	var emitted []history.Move
	for _, a := range e.accesses {
		if a.writes && a.call.Emits() {
			emitted = append(emitted, history.Move{Call: a.call.Number, Version: a.state.Version})
		}
	}
	applied := c.Journal[e.id].Moves
	if slices.Equal(applied, emitted) {
		return
	}
	same := 0
	for same < min(len(applied), len(emitted)) && applied[same] == emitted[same] {
		same++
	}
	const shown = 3
	c.report(Events, "%s emitted %d events and %d were applied; after %d, they go on %v and %v", e.id, len(emitted), len(applied),
		same, emitted[same:min(same+shown, len(emitted))], applied[same:min(same+shown, len(applied))])
}
