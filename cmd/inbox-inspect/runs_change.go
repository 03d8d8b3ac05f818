package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/oncebox/oncebox/internal/steprecord"
)

// runAction is what an operator may do to a run.
type runAction struct {
	done, consequence string
	do                func(steprecord.Collection, context.Context, *steprecord.Run) (*steprecord.Run, error)
}

func (a *app) runsRetryCommand() *cobra.Command {
	var notDone bool
	cmd := a.runChangeCommand("retry", "Have the service run a call again from its record", func(run stepRun) runAction {
		if !notDone {
			return runAction{"queued for a retry", "The service will run this call again. Answered steps are replayed, and the others are sent under the keys they had.",
				steprecord.Collection.Retry}
		}
		last := "The last step"
		if i := len(run.Steps) - 1; i >= 0 {
			last += ", " + steprecord.Label(i, run.Steps[i].Name) + ","
		}
		return runAction{"queued for a retry as not done", fmt.Sprintf(
			"%s will be sent again under a NEW key. If it did take effect, it will take effect TWICE. Go ahead only if the provider has no trace of it.", last),
			steprecord.Collection.RetryNotDone}
	})
	cmd.Flags().BoolVar(&notDone, "not-done", false, "the last step took no effect at the provider: use a new key")
	return cmd
}

func (a *app) runsAbandonCommand() *cobra.Command {
	return a.runChangeCommand("abandon", "End a run for good, undoing nothing", func(stepRun) runAction {
		return runAction{"abandoned", "This call will never commit, and what its steps did at providers stays done. " +
			"Its input and answers will be erased. This cannot be undone.", steprecord.Collection.Abandon}
	})
}

func (a *app) runChangeCommand(name, short string, choose func(stepRun) runAction) *cobra.Command {
	cmd := &cobra.Command{
		Use:   name + " ID",
		Short: short,
		Args:  arguments(1, 1),
		RunE: a.catalogued(func(ctx context.Context, found catalog, args []string) error {
			run, err := findRun(ctx, found, args[0])
			switch {
			case err != nil:
				return err
			case run.live:
				return refused(run.ID, "a runner has it now; look again when that has ended")
			case run.State == damaged:
				return refused(run.ID, run.Reason)
			}
			action := choose(run)
			if err := a.confirm(ctx, func(out *screen) {
				run.describe(out, found.Now)
				out.blank()
				out.paragraph(action.consequence)
			}); err != nil {
				return err
			}
			return a.apply(ctx, found.heading, []change{{run.records.origin(), run.ID, action.done, func(ctx context.Context) error {
				return action.applyTo(ctx, run)
			}}})
		}),
	}
	a.addYes(cmd)
	return cmd
}

func (action runAction) applyTo(ctx context.Context, shown stepRun) error {
	_, err := action.do(shown.records.runs(), ctx, shown.Run)
	if errors.Is(err, steprecord.ErrLive) || errors.Is(err, steprecord.ErrMovedOn) ||
		errors.Is(err, steprecord.ErrNotAllowed) || errors.Is(err, steprecord.ErrNoRun) {
		return refused(shown.ID, err)
	}
	return err
}
