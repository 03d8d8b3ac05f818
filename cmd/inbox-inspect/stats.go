package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/record"
)

const (
	// shownOperations leaves the rest of an inbox's operations to --json.
	shownOperations = 10
	barWidth        = 30
)

type stats struct {
	heading
	Inboxes []inboxStats `json:"inboxes"`
}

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

func (a *app) statsCommand() *cobra.Command {
	var watching bool
	var interval time.Duration
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Count remembered calls, waiting events and unfinished runs",
		Args:  arguments(0, 0),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("interval") && (!watching || interval <= 0) {
				return usage("--interval goes with --watch, and must be above zero")
			}
			return nil
		},
		RunE: a.connected(func(ctx context.Context, db *store, _ []string) error {
			once := func(out *screen) error {
				s, err := readStats(ctx, db)
				switch {
				case err != nil:
					return err
				case a.json:
					return out.json(s)
				}
				s.print(out)
				return nil
			}
			if watching {
				return a.watch(ctx, interval, once)
			}
			return once(a.out)
		}),
	}
	cmd.Flags().BoolVarP(&watching, "watch", "w", false, "refresh until interrupted")
	cmd.Flags().DurationVar(&interval, "interval", 2*time.Second, "the shortest pause between refreshes")
	return cmd
}

func readStats(ctx context.Context, db *store) (s stats, err error) {
	found, err := db.catalog(ctx)
	if err != nil {
		return s, err
	}
	s.heading = found.heading
	s.Inboxes, err = countEach(found.inboxes, func(inbox collection) (s inboxStats, err error) {
		s.origin = inbox.origin()
		if err := db.RunCommand(ctx, bson.D{{Key: "collStats", Value: inbox.Name()}}).Decode(&s.size); err != nil {
			return s, err
		}
		s.Summary, err = record.Summarize(ctx, inbox.Collection, found.Now)
		return s, err
	})
	return s, err
}

func countEach[T any](collections []collection, count func(collection) (T, error)) (counts []T, err error) {
	counts = make([]T, len(collections))
	for i, c := range collections {
		what := fmt.Sprintf("counting %s, %d of %d", c.Name(), i+1, len(collections))
		if counts[i], err = slowly(what, func() (T, error) { return count(c) }); err != nil {
			return nil, fmt.Errorf("count %s: %w", c.Name(), err)
		}
	}
	return counts, nil
}

// print puts the overview first, so that a short terminal loses only detail.
func (s stats) print(out *screen) {
	out.line(plain, "Database %s at %s", s.Database, timestamp(s.Now))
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
	for _, inbox := range s.Inboxes {
		if inbox.Calls > 0 {
			out.blank()
			inbox.print(out)
		}
	}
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
