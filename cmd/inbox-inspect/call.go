package main

import (
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
)

// maxPreviewed is the largest reply, in bytes, that is worth decoding for a row of a table.
const maxPreviewed = 64 << 10

// call is a record of an inbox, whoever wrote it and whatever its state.
type call struct {
	record.Record
	origin origin
	doc    bson.Raw
	// damage says why the library would not replay it.
	damage string
}

func readCall(inbox collection, doc bson.Raw) call {
	parsed, err := record.Parse(doc)
	c := call{Record: parsed, origin: inbox.origin(), doc: doc}
	c.ID = idOf(doc)
	if err != nil {
		c.damage = err.Error()[strings.LastIndex(err.Error(), ": ")+2:]
	}
	return c
}

// idOf also spells an _id that is not text.
func idOf(doc bson.Raw) string {
	id := document.Get(doc, "_id")
	if text, ok := id.StringValueOK(); ok {
		return text
	}
	return readable(id)
}

func (c call) json() any {
	return struct {
		origin
		ID        string `json:"id"`
		Operation string `json:"operation,omitempty"`
		Entry     string `json:"entry,omitempty"`
		At        string `json:"at,omitempty"`
		Expires   string `json:"expires,omitempty"`
		Damage    string `json:"damage,omitempty"`
		stored
	}{c.origin, c.ID, c.Operation, c.Entry, jsonTime(c.At), jsonTime(c.Expires), c.damage, exactly(c.doc)}
}

// jsonTime, unlike time.Time's own encoding, takes any year that BSON can hold.
func jsonTime(at time.Time) string {
	if at.IsZero() {
		return ""
	}
	return at.UTC().Format(time.RFC3339Nano)
}

func callColumns() []column {
	return []column{
		{title: "ID"}, {title: "AT", yields: repeated}, {title: "WHEN"}, {title: "COMPONENT", yields: shrinks},
		{title: "OPERATION", yields: shrinks}, {title: "ENTRY", yields: shrinks}, {title: "REPLY", yields: expendable},
	}
}

func (c call) cells(now time.Time) []string {
	var reply string
	switch size := len(c.Output.Value); {
	case c.damage != "":
		reply = "damaged: " + c.damage
	case size > maxPreviewed:
		reply = "(" + humanize.IBytes(uint64(size)) + ")"
	default:
		reply = clip(readable(c.Output), maxPreview)
	}
	return []string{c.ID, timestamp(c.At), relative(c.At, now), c.origin.Component, orMissing(c.Operation), orMissing(c.Entry), reply}
}

func (c call) describe(out *screen, now time.Time) {
	if c.damage == "" {
		out.line(green, "%s happened %s", c.ID, relativeOrUnknown(c.At, now))
	} else {
		out.line(red, "%s has a damaged record", c.ID)
		out.field("damage", c.damage+"; a duplicate gets an error and does not run")
	}
	out.field("inbox", c.origin.Collection)
	out.field("operation", orMissing(c.Operation))
	out.field("entry", orMissing(c.Entry))
	out.field("at", when(c.At, now))
	switch {
	case c.Expires.IsZero():
		out.field("expires", "not stated; only a TTL index on at would remove it")
	case c.Expires.Before(now):
		out.field("expires", when(c.Expires, now)+"; overdue, and still answers duplicates")
	default:
		out.field("expires", when(c.Expires, now))
	}
	switch {
	case c.damage != "":
		out.value("stored", readable(document.Value(c.doc)))
	case document.Absent(c.Output):
		out.field("reply", "no output")
	default:
		out.value("reply", readable(c.Output))
	}
}

func relativeOrUnknown(at, now time.Time) string {
	if at.IsZero() {
		return "at an unknown time"
	}
	return relative(at, now)
}
