package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/event"
)

// send publishes the rows of one stream, each after the one before is safe.
// Sending them together could let one out ahead of another that is then refused.
func (t *term) send(life, wanted context.Context, rows []event.Row) {
	stream, sent := rows[0].Stream, 0
	var err error
	for ; sent < len(rows) && t.takeSlot(wanted); sent++ {
		row := &rows[sent]
		err = t.publish(life, row)
		<-t.slots
		if err != nil {
			break
		}
		t.report(func(r *reports) { r.sent, r.bytes = append(r.sent, row.ID), r.bytes+row.Size() })
		*row = event.Row{} // it no longer counts as in hand
	}
	end := ending{stream: stream}
	if err != nil && life.Err() == nil {
		end.failed, end.err = rows[sent], err
	}
	t.report(func(r *reports) { r.endings, r.bytes = append(r.endings, end), r.bytes+sizeOf(rows[sent:]) })
}

// takeSlot waits for a turn at the publisher, and reports false if the term is over.
func (t *term) takeSlot(wanted context.Context) bool {
	select {
	case t.slots <- struct{}{}:
	case <-wanted.Done():
		return false
	}
	if wanted.Err() != nil || !t.lease.valid() {
		<-t.slots
		return false
	}
	return true
}

func (r *Relay) publish(ctx context.Context, row *event.Row) (err error) {
	if row.Damage != nil {
		return fmt.Errorf("%w: %w", ErrRejected, row.Damage)
	}
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	outgoing := Event{
		ID: row.EventID(), Label: row.Label, Source: r.service.Source, Stream: row.Stream, Entry: row.Entry, Version: row.Version,
		Payload: json.RawMessage(row.Payload), At: row.At,
		Hops: row.Hops, Traceparent: row.Traceparent, Tracestate: row.Tracestate, Served: row.Served,
	}
	ctx, end := r.beginPublish(ctx, &outgoing)
	defer func() { end(err) }()
	defer call.Recover(&r.service.Log, "the publisher", &err)
	err = r.publisher.Publish(ctx, outgoing)
	if errors.Is(err, ErrUnroutable) && slices.Contains(r.config.Optional, row.Label) {
		return nil
	}
	return err
}
