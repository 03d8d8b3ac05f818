package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/internal/steprecord"
)

func (a *app) runsCommand() *cobra.Command {
	return group("runs", "List, retry and abandon calls whose steps are unfinished",
		a.runsListCommand(), a.runsShowCommand(), a.runsRetryCommand(), a.runsAbandonCommand(), a.runsUnfinishedCommand())
}

// runListing has first the runs that need an operator, and within that the oldest.
func runListing() *listing[stepRun] {
	return &listing[stepRun]{noun: "run", columns: runColumns("STEPS, LAST FIRST"), most: maxStreamed, before: func(a, b stepRun) bool {
		if a.State.NeedsOperator() != b.State.NeedsOperator() {
			return a.State.NeedsOperator()
		}
		return a.Started.Before(b.Started)
	}}
}

// runItems yields the runs that a filter selects, in the order of [runListing].
func runItems(ctx context.Context, found catalog, filter steprecord.Filter) func(collection, int64) items[stepRun] {
	return func(records collection, limit int64) items[stepRun] {
		filter.Limit = int(limit)
		needy := filter
		needy.States = slices.DeleteFunc(steprecord.States(), func(s steprecord.State) bool {
			return !s.NeedsOperator() || len(filter.States) > 0 && !slices.Contains(filter.States, s)
		})
		return func(yield func(stepRun, error) bool) {
			pass := func(filter steprecord.Filter, needsOperator bool) bool {
				for stored, err := range records.runs().List(ctx, filter) {
					run, err := readRun(records, found.Now, stored, err)
					if (err != nil || run.State.NeedsOperator() == needsOperator) && !yield(run, err) {
						return false
					}
				}
				return true
			}
			if len(needy.States) == 0 || pass(needy, true) {
				pass(filter, false)
			}
		}
	}
}

func (a *app) runsListCommand() *cobra.Command {
	var filter steprecord.Filter
	var states []string
	runs := runListing()
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List unfinished runs, first those that need an operator",
		Args:  arguments(0, 0),
		RunE: a.catalogued(func(ctx context.Context, found catalog, _ []string) error {
			for _, state := range states {
				if !slices.Contains(steprecord.States(), steprecord.State(state)) {
					return usage("--state takes any of %v", steprecord.States())
				}
				filter.States = append(filter.States, steprecord.State(state))
			}
			_, err := runs.print(a, found.heading, found.runs, runItems(ctx, found, filter))
			return err
		}),
	}
	cmd.Flags().StringSliceVar(&states, "state", nil, "only runs in these `STATES`, such as parked,diverged")
	cmd.Flags().StringVar(&filter.Operation, "operation", "", "only runs of the operation with this `NAME`")
	runs.addLimit(cmd)
	return cmd
}

func (a *app) runsShowCommand() *cobra.Command {
	var keyFile string
	var keys steprecord.Keys
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a run's steps, and with the sealing key their answers",
		Args:  arguments(1, 1),
		PreRunE: func(*cobra.Command, []string) (err error) {
			keys, err = readKeys(keyFile)
			return err
		},
		RunE: a.catalogued(func(ctx context.Context, found catalog, args []string) error {
			run, err := findRun(ctx, found, args[0])
			if err != nil {
				return err
			}
			if keys != nil {
				if err := run.unseal(keys); err != nil {
					return fail("sealed", exitFinding, "%v", err)
				}
			}
			if a.json {
				return a.out.json(struct {
					heading
					Run any `json:"run"`
				}{found.heading, run.json()})
			}
			run.describe(a.out, found.Now)
			if keys == nil && len(run.Input) > 0 {
				a.out.blank()
				a.out.paragraph("The input, the providers' keys and their answers are sealed; --key-file opens them.")
			}
			return nil
		}),
	}
	cmd.Flags().StringVar(&keyFile, "key-file", "", "a `FILE` of sealing keys in hex or base64 (default: those in $"+keysVariable+")")
	return cmd
}
