package main

import (
	"context"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/internal/steprecord"
)

func (a *app) runsUnfinishedCommand() *cobra.Command {
	var file string
	runs := runListing()
	cmd := &cobra.Command{
		Use:   "unfinished",
		Short: "Before a deploy: exit with 1 if a run could be affected",
		Long: `Before a deploy: list the unfinished runs, and exit with 1 if there are any.

With --build, only those that the new build would change count.`,
		Example: "  inbox-inspect runs unfinished --build shapes.json",
		Args:    arguments(0, 0),
		RunE: a.catalogued(func(ctx context.Context, found catalog, _ []string) error {
			open := runItems(ctx, found, steprecord.Filter{})
			if file != "" {
				build, err := readBuild(file)
				if err != nil {
					return err
				}
				// A check of the wrong database must not pass for want of runs.
				ours := func(c collection) bool { return c.component == build.Collection }
				if !slices.ContainsFunc(found.all(), ours) {
					return notFound("database %s has no component %q, which %s describes", found.Database, build.Collection, file)
				}
				found.runs = slices.DeleteFunc(found.runs, func(c collection) bool { return !ours(c) })
				runs.columns = runColumns("CHANGE")
				open = func(records collection, _ int64) items[stepRun] {
					return sliceItems(func() ([]steprecord.Changed, error) { return records.runs().Check(ctx, build) },
						func(c steprecord.Changed) stepRun {
							return stepRun{Run: c.Run, records: records, live: c.Live(found.Now), change: c.How}
						})
				}
			}
			printed, err := runs.print(a, found.heading, found.runs, open)
			if err == nil && printed > 0 {
				return errFinding
			}
			return err
		}),
	}
	cmd.Flags().StringVar(&file, "build", "", "a `FILE` with the new build's Component.StepShapes")
	runs.addLimit(cmd)
	return cmd
}

func readBuild(file string) (build steprecord.Shapes, err error) {
	text, err := os.ReadFile(file)
	if err == nil {
		build, err = steprecord.ParseShapes(text)
	}
	if err != nil {
		return build, usage("--build: %v", err)
	}
	return build, nil
}
