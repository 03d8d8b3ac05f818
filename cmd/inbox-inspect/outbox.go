package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/internal/event"
)

func (a *app) outboxCommand() *cobra.Command {
	return group("outbox", "List, retry and abandon events that are not published",
		a.outboxListCommand(), a.outboxShowCommand(),
		a.unparkCommand("retry", "Give parked events a new round of attempts", "retried", event.Store.Retry,
			"A relay will send %s again, unchanged and under the same id, and then the later events of the same entry."),
		a.unparkCommand("abandon", "Give parked events up, freeing those behind them", "abandoned", event.Store.Abandon,
			"%s will never be published, and later events of the same entry will be. The row stays. This cannot be undone."))
}

func (a *app) outboxListCommand() *cobra.Command {
	var query event.Query
	events := listing[emitted]{noun: "event", columns: eventColumns(), most: maxHeld, before: func(a, b emitted) bool {
		return a.State() == event.Parked && b.State() != event.Parked
	}}
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List parked events, then pending ones in their order",
		Args:  arguments(0, 0),
		RunE: a.catalogued(func(ctx context.Context, found catalog, _ []string) error {
			_, err := events.print(a, found.heading, found.outboxes, func(outbox collection, limit int64) items[emitted] {
				query.Limit = int(limit)
				return sliceItems(func() ([]event.Row, error) { return parkedFirst(ctx, outbox.events(), query) },
					func(row event.Row) emitted { return emitted{row, outbox} })
			})
			return err
		}),
	}
	cmd.Flags().BoolVar(&query.OnlyParked, "parked", false, "only events that wait for an operator")
	cmd.Flags().StringVar(&query.Entry, "entry", "", "only the events that are ordered by the entry or key with this `ID`")
	events.addLimit(cmd)
	return cmd
}

// parkedFirst asks for parked events apart, so that a long backlog cannot hide them.
func parkedFirst(ctx context.Context, outbox event.Store, query event.Query) ([]event.Row, error) {
	parked, err := outbox.List(ctx, event.Query{OnlyParked: true, Entry: query.Entry, Limit: query.Limit})
	if err != nil || query.OnlyParked {
		return parked, err
	}
	listed := map[string]bool{}
	for _, row := range parked {
		listed[row.ID] = true
	}
	all, err := outbox.List(ctx, query)
	return append(parked, slices.DeleteFunc(all, func(row event.Row) bool { return listed[row.ID] })...), err
}

func (a *app) outboxShowCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "show ID",
		Short: "Show an event with its payload",
		Args:  arguments(1, 1),
		RunE: a.catalogued(func(ctx context.Context, found catalog, args []string) error {
			rows, err := findEvent(ctx, found, args[0])
			if err != nil {
				return err
			}
			e := rows[0]
			if a.json {
				return a.out.json(struct {
					heading
					Event any `json:"event"`
				}{found.heading, e.json()})
			}
			e.describe(a.out, found.Now)
			a.out.value("payload", e.Payload)
			return nil
		}),
	}
}

func (a *app) unparkCommand(name, short, done string, unpark func(event.Store, context.Context, string) error, consequence string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name + " ID...",
		Short: short,
		Args:  arguments(1, math.MaxInt),
		RunE: a.catalogued(func(ctx context.Context, found catalog, ids []string) error {
			events, err := findParked(ctx, found, ids)
			if err != nil {
				return err
			}
			var changes []change
			for _, e := range events {
				changes = append(changes, change{e.outbox.origin(), e.EventID(), done, func(ctx context.Context) error {
					// The store checks again, in the write: the question may have been open for long.
					err := unpark(e.outbox.events(), ctx, e.ID)
					if errors.Is(err, event.ErrNotParked) || errors.Is(err, event.ErrNotFound) {
						return refused(e.EventID(), err)
					}
					return err
				}})
			}
			if err := a.confirm(ctx, func(out *screen) {
				for _, e := range events {
					e.describe(out, found.Now)
					out.blank()
				}
				out.paragraph(fmt.Sprintf(consequence, count(len(events), "event")))
			}); err != nil {
				return err
			}
			return a.apply(ctx, found.heading, changes)
		}),
	}
	a.addYes(cmd)
	return cmd
}

// findParked returns each row once, though it be named by both its ids.
func findParked(ctx context.Context, found catalog, ids []string) (events []emitted, _ error) {
	seen := map[string]bool{}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		rows, err := findEvent(ctx, found, id)
		if err != nil {
			return nil, err
		}
		for _, e := range rows {
			if e.State() != event.Parked {
				return nil, refused(id, fmt.Sprintf("the event is %s: %v", e.State(), event.ErrNotParked))
			}
			if !seen[e.ID] {
				e.Payload = "" // may take megabytes, and is not shown
				events, seen[e.ID] = append(events, e), true
			}
		}
	}
	return events, nil
}
