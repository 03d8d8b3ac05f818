package call

import (
	"context"
	"slices"
	"strconv"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/store"
)

// Emit adds an event to the commit. Its Entry is what the emitter named, if anything.
func (r *Run) Emit(ctx context.Context, row event.Row) error {
	return r.add(func() (err error) {
		r.Service.Outbox.awaitCollection(ctx)
		if r.callback && row.Entry != "" {
			row.Stream = event.KeyStream(row.Entry)
			if row.Version, err = r.nextInSequence(ctx, row.Entry); err != nil {
				return err
			}
		}
		row.Position = int64(len(r.events))
		r.events = append(r.events, row)
		return nil
	})
}

// addEvents puts each event in its stream, and adds its row to the work.
func (r *Run) addEvents(work *engine.Work) {
	if len(r.events) == 0 {
		return
	}
	outbox := r.Service.Namespace(event.Suffix)
	streams := make([]string, len(r.events))
	equals := map[chain.ID]int{}
	for i, row := range r.events {
		if at := slices.IndexFunc(r.entries, func(e Entry) bool { return row.Entry == "" || e.ID == row.Entry }); at >= 0 {
			entry := r.entries[at]
			row.Entry, row.Stream, row.Version = entry.ID, event.EntryStream(entry.ID), entry.Version
		} else if row.Stream == "" {
			row.Stream = event.CallStream(r.events[0].ID)
		}
		if !r.recorded && len(r.entries) == 0 {
			row.Alias = r.alias(&row, equals)
		}
		streams[i], work.Writes = row.Stream, append(work.Writes, store.Insert(outbox, row.Document()))
	}
	announce := r.Service.Outbox.announce
	work.Committed = func() { announce(streams) }
}

// alias returns the id under which an effect's event is published. An effect has
// no record, so a repeated call runs again; what it emits again must be known for
// a repeat downstream. An event that differs in any way is never taken for one.
func (r *Run) alias(row *event.Row, equals map[chain.ID]int) string {
	content := chain.Of(string(r.id), r.name, row.Label, event.EntryStream(row.Entry), row.Payload)
	equals[content]++
	return string(chain.Of(string(content), strconv.Itoa(equals[content])))
}
