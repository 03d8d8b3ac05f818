package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/oncebox/oncebox/internal/event"
)

// emitted is an event of an outbox.
type emitted struct {
	event.Row
	outbox collection
}

func (c collection) events() event.Store { return event.Open(c.Database(), c.Name()) }

// findEvent returns the rows of an event, given its id or a row's. There are several
// only if repeats of an effect are parked. The searches go from cheap to dear.
func findEvent(ctx context.Context, found catalog, id string) ([]emitted, error) {
	for _, search := range []func(event.Store, context.Context, string) ([]event.Row, error){byRow, event.Store.Parked, event.Store.Aliased} {
		for _, outbox := range found.outboxes {
			rows, err := search(outbox.events(), ctx, id)
			var events []emitted
			for _, row := range rows {
				events = append(events, emitted{row, outbox})
			}
			if err != nil || events != nil {
				return events, err
			}
		}
	}
	return nil, notFound("event %q not found in %s of database %s", id, count(len(found.outboxes), "outbox"), found.Database)
}

func byRow(outbox event.Store, ctx context.Context, id string) ([]event.Row, error) { //nolint:revive // the shape of a method
	row, err := outbox.Get(ctx, id)
	if errors.Is(err, event.ErrNotFound) {
		return nil, nil
	}
	return []event.Row{row}, err
}

// lastError comes from a publisher, which may have quoted its broker's URL.
func (e emitted) lastError() string { return withoutPasswords(e.Error) }

func (e emitted) json() any {
	var payload json.RawMessage
	if json.Valid([]byte(e.Payload)) {
		payload = json.RawMessage(e.Payload)
	}
	return struct {
		origin
		ID          string          `json:"id"`
		Row         string          `json:"row"`
		State       event.State     `json:"state"`
		Label       string          `json:"label"`
		Entry       string          `json:"entry,omitempty"`
		Stream      string          `json:"stream,omitempty"`
		At          string          `json:"at,omitempty"`
		Attempts    int             `json:"attempts"`
		Error       string          `json:"error,omitempty"`
		Served      []string        `json:"served,omitempty"`
		Due         string          `json:"due,omitempty"`
		Parked      string          `json:"parked,omitempty"`
		Traceparent string          `json:"traceparent,omitempty"`
		Payload     json.RawMessage `json:"payload,omitempty"`
	}{e.outbox.origin(), e.EventID(), e.ID, e.State(), e.Label, e.Entry, e.Stream, jsonTime(e.At), e.Attempts, e.lastError(), e.Served,
		jsonTime(e.Due), jsonTime(e.Parked), e.Traceparent, payload}
}

func eventColumns() []column {
	return []column{
		{title: "ID"}, {title: "STATE"}, {title: "AGE"}, {title: "LABEL", yields: shrinks}, {title: "ENTRY", yields: expendable},
		{title: "FAILED", right: true, yields: expendable}, {title: "LAST ERROR", yields: shrinks},
	}
}

func (e emitted) cells(now time.Time) []string {
	return []string{e.EventID(), string(e.State()), age(e.At, now), orMissing(e.Label), orMissing(e.Entry), strconv.Itoa(e.Attempts), clip(orMissing(e.lastError()), maxPreview)}
}

func (e emitted) describe(out *screen, now time.Time) {
	out.line(bold, "%s is %s", e.EventID(), e.State())
	out.field("outbox", e.outbox.Name())
	if e.Alias != "" {
		out.field("row", e.ID)
	}
	out.field("label", e.Label)
	out.field("entry", orMissing(e.Entry))
	out.field("emitted", when(e.At, now))
	if e.Error != "" {
		out.field("error", fmt.Sprintf("%s (%s)", e.lastError(), count(e.Attempts, "failed attempt")))
	}
	if e.State() == event.Failing {
		out.field("next try", when(e.Due, now))
	}
	if len(e.Served) > 0 {
		out.field("taken by", strings.Join(e.Served, ", "))
	}
}
