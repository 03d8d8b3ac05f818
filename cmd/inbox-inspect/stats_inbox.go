package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/record"
)

const (
	// shownOperations leaves the rest of an inbox's operations to --json.
	shownOperations = 10
	barWidth        = 30
)

type inboxStats struct {
	origin
	record.Summary
	size
}

type size struct {
	// Bytes counts the records uncompressed.
	Bytes      int64 `json:"bytes" bson:"size,truncate"`
	DiskBytes  int64 `json:"diskBytes" bson:"storageSize,truncate"`
	IndexBytes int64 `json:"indexBytes" bson:"totalIndexSize,truncate"`
}

func (c catalog) countInbox(ctx context.Context, inbox collection) (s inboxStats, err error) {
	s.origin = inbox.origin()
	if err := c.db.RunCommand(ctx, bson.D{{Key: "collStats", Value: inbox.Name()}}).Decode(&s.size); err != nil {
		return s, err
	}
	s.Summary, err = record.Summarize(ctx, inbox.Collection, c.Now)
	return s, err
}

func (s stats) printInboxes(out *screen) {
	out.blank()
	if len(s.Inboxes) == 0 {
		out.line(yellow, "There is no inbox in this database.")
	}
	overview := out.table("", column{title: "INBOX", yields: shrinks}, column{title: "CALLS", right: true}, column{title: "SIZE", right: true},
		column{title: "OLDEST"}, column{title: "NEWEST"}, column{title: "OVERDUE", right: true})
	for _, inbox := range s.Inboxes {
		overview.row(inbox.Collection, humanize.Comma(inbox.Calls), humanize.IBytes(uint64(inbox.Bytes)),
			relative(inbox.Oldest, s.Now), relative(inbox.Newest, s.Now), humanize.Comma(inbox.Overdue))
	}
	overview.end()
}

func (s inboxStats) print(out *screen) {
	out.line(bold, "%s", s.Collection)
	operations := out.table("  ", column{title: "OPERATION", yields: shrinks}, column{title: "CALLS", right: true})
	others := s.Others
	for i, o := range s.Operations {
		if i < shownOperations {
			operations.row(cmp.Or(o.Operation, "(not stated)"), humanize.Comma(o.Calls))
		} else {
			others += o.Calls
		}
	}
	if others > 0 {
		operations.row("(others)", humanize.Comma(others))
	}
	operations.end()

	var highest int64 = 1
	for _, bucket := range s.Histogram {
		highest = max(highest, bucket.Calls)
	}
	out.blank()
	histogram := out.table("  ", column{title: span(time.Duration(s.BucketSeconds)*time.Second) + " FROM (UTC)"},
		column{title: "CALLS", right: true}, column{yields: repeated})
	for _, bucket := range s.Histogram {
		bar := strings.Repeat("█", int((bucket.Calls*barWidth+highest-1)/highest))
		histogram.row(bucket.From.Format("2006-01-02 15:04"), humanize.Comma(bucket.Calls), bar)
	}
	if s.Undated > 0 {
		histogram.row("(no date)", humanize.Comma(s.Undated), "")
	}
	histogram.end()
}
