package main

import (
	"context"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/record"
)

func (a *app) listCommand() *cobra.Command {
	var filter record.Filter
	var since, until moment
	calls := listing[call]{noun: "record", columns: callColumns(), most: maxStreamed, before: func(a, b call) bool { return a.At.After(b.At) }}
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List remembered calls, newest first",
		Example: "  inbox-inspect list --operation charge --entry pot-7 --since 15m",
		Args:    arguments(0, 0),
		RunE: a.catalogued(func(ctx context.Context, found catalog, _ []string) error {
			filter.Since, filter.Until = since.time(found.Now), until.time(found.Now)
			if !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
				return usage("--since (%s) is not before --until (%s)", timestamp(filter.Since), timestamp(filter.Until))
			}
			_, err := calls.print(a, found.heading, found.inboxes, func(inbox collection, limit int64) items[call] {
				return cursorItems(ctx,
					func() (*mongo.Cursor, error) { return record.Newest(ctx, inbox.Collection, filter, limit) },
					func(doc bson.Raw) call { return readCall(inbox, doc) })
			})
			return err
		}),
	}
	cmd.Flags().StringVar(&filter.Operation, "operation", "", "only calls of the operation with this `NAME`")
	cmd.Flags().StringVar(&filter.Entry, "entry", "", "only calls to the entry with this `ID`")
	cmd.Flags().Var(&since, "since", "only calls from this time, or age (90m, 2d), on")
	cmd.Flags().Var(&until, "until", "only calls before this time or age")
	calls.addLimit(cmd)
	return cmd
}
