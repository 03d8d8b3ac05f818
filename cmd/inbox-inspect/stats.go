package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

type stats struct {
	heading
	Inboxes  []inboxStats  `json:"inboxes"`
	Outboxes []outboxStats `json:"outboxes"`
	Runs     []runStats    `json:"runs"`
	// Uncounted says which collections a damaged document kept from being counted.
	Uncounted []string `json:"uncounted,omitempty"`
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
		RunE: a.catalogued(func(ctx context.Context, found catalog, _ []string) error {
			once := func(out *screen) error {
				s, err := readStats(ctx, found.db)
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
	if s.Inboxes, err = countEach(ctx, &s, found.inboxes, found.countInbox); err != nil {
		return s, err
	}
	if s.Outboxes, err = countEach(ctx, &s, found.outboxes, countOutbox); err != nil {
		return s, err
	}
	s.Runs, err = countEach(ctx, &s, found.runs, countRuns)
	return s, err
}

func countEach[T any](ctx context.Context, s *stats, collections []collection, count func(context.Context, collection) (T, error)) ([]T, error) {
	counts := []T{}
	for i, c := range collections {
		err := slowly(fmt.Sprintf("counting %s, %d of %d", c.Name(), i+1, len(collections)), func() error {
			counted, err := count(ctx, c)
			if err == nil {
				counts = append(counts, counted)
			}
			return err
		})
		if undecodable(err) {
			s.Uncounted = append(s.Uncounted, fmt.Sprintf("%s has a damaged document: %v", c.Name(), err))
		} else if err != nil {
			return nil, fmt.Errorf("count %s: %w", c.Name(), err)
		}
	}
	return counts, nil
}

// print puts the overview first, so that a short terminal loses only detail.
func (s stats) print(out *screen) {
	out.line(plain, "Database %s at %s", s.Database, timestamp(s.Now))
	s.printInboxes(out)
	s.printOutboxes(out)
	s.printRuns(out)
	for _, why := range s.Uncounted {
		out.line(red, "%s", why)
	}
	for _, inbox := range s.Inboxes {
		if inbox.Calls > 0 {
			out.blank()
			inbox.print(out)
		}
	}
}
