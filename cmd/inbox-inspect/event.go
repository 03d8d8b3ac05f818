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

// findEvent looks in every outbox; no two events have one id.
func findEvent(ctx context.Context, found catalog, id string) (emitted, error) {
	for _, outbox := range found.outboxes {
		row, err := outbox.events().Get(ctx, id)
		if !errors.Is(err, event.ErrNotFound) {
			return emitted{row, outbox}, err
		}
	}
	return emitted{}, notFound("event %q not found in %s of database %s", id, count(len(found.outboxes), "outbox"), found.Database)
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
	}{e.outbox.origin(), e.ID, e.State(), e.Label, e.Entry, e.Stream, jsonTime(e.At), e.Attempts, e.lastError(), e.Served,
		jsonTime(e.Due), jsonTime(e.Parked), e.Traceparent, payload}
}

func eventColumns() []column {
	return []column{
		{title: "ID"}, {title: "STATE"}, {title: "AGE"}, {title: "LABEL", yields: shrinks}, {title: "ENTRY", yields: expendable},
		{title: "FAILED", right: true, yields: expendable}, {title: "LAST ERROR", yields: shrinks},
	}
}

func (e emitted) cells(now time.Time) []string {
	return []string{e.ID, string(e.State()), age(e.At, now), orMissing(e.Label), orMissing(e.Entry), strconv.Itoa(e.Attempts), clip(orMissing(e.lastError()), maxPreview)}
}

func (e emitted) describe(out *screen, now time.Time) {
	out.line(bold, "%s is %s", e.ID, e.State())
	out.field("outbox", e.outbox.Name())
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
