package outbox

import (
	"strconv"
	"sync"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/lineage"
)

// emitter is what one run of a handler has emitted so far.
type emitter struct {
	// stream is the run's own, for events that come with no change to an entry.
	stream string

	mu      sync.Mutex
	emitted int64
	equals  map[chain.ID]int
}

func (e *emitter) nextPosition() int64 {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.emitted++
	return e.emitted - 1
}

// alias returns the id under which an effect's event is published. An effect has
// no record, so a repeated call runs again; what it emits again must be known for
// a repeat downstream. An event that differs in any way is never taken for one.
func (e *emitter) alias(call *lineage.Call, row *event.Row) string {
	content := chain.Of(string(call.ID), call.Operation, row.Label, event.EntryStream(row.Entry), row.Payload)
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.equals == nil {
		e.equals = map[chain.ID]int{}
	}
	e.equals[content]++
	return string(chain.Of(string(content), strconv.Itoa(e.equals[content])))
}
