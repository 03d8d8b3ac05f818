package call

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/telemetry"
)

// MaxPayload bounds an event's JSON.
const MaxPayload = 8 << 20

// NewEvent returns the row of an event that the call being served in ctx emits.
func (r *Run) NewEvent(ctx context.Context, entry, label, payload string) (event.Row, error) {
	if len(payload) > MaxPayload {
		return event.Row{}, fmt.Errorf("%w: the payload takes %d bytes, and the limit is %d", store.ErrTooLarge, len(payload), MaxPayload)
	}
	serving := lineage.Serving(ctx)
	row := event.Row{ID: string(chain.New()), Label: label, Entry: entry, Payload: payload, At: r.Service.Now(), Hops: serving.Hops}
	row.Traceparent, row.Tracestate = telemetry.TraceOf(ctx)
	return row, serving.MayEmit()
}

// Announce adds the events that a change to an entry emits by itself, once the
// handler has returned. One that the handler has emitted for that entry takes its place.
func (r *Run) Announce(ctx context.Context, entry string, names []string, payload string) error {
	r.Service.Outbox.awaitCollection(ctx)
	ctx = lineage.Serve(ctx, &lineage.Invocation{ID: r.id, Operation: r.name})
	for _, name := range names {
		row, err := r.NewEvent(ctx, entry, r.Service.Source+"."+name, payload)
		if err != nil {
			return fmt.Errorf("emit %q: %w", name, err)
		}
		if !slices.ContainsFunc(r.events, func(own event.Row) bool { return own.Label == row.Label && cmp.Or(own.Entry, r.entries[0].ID) == entry }) {
			row.Position = int64(len(r.events) + len(r.announced))
			r.announced = append(r.announced, row)
		}
	}
	return nil
}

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
	events := slices.Concat(r.events, r.announced)
	if len(events) == 0 {
		return
	}
	outbox := r.Service.Namespace(event.Suffix)
	streams := make([]string, len(events))
	equals := map[chain.ID]int{}
	for i, row := range events {
		if at := slices.IndexFunc(r.entries, func(e Entry) bool { return row.Entry == "" || e.ID == row.Entry }); at >= 0 {
			entry := r.entries[at]
			row.Entry, row.Stream, row.Version = entry.ID, event.EntryStream(entry.ID), entry.Version
		} else if row.Stream == "" {
			row.Stream = event.CallStream(events[0].ID)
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
