package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
)

// settings are the flags that shape a run.
type settings struct {
	rounds int
	// length is that of one side's round, without its warm-up.
	length time.Duration
	soak   time.Duration
	// only names the sides to run. Empty means all.
	only []string
	// progress is where a run says how far it is.
	progress io.Writer
}

// runner runs rows one after another, and keeps a server for as long as they ask for the same.
type runner struct {
	settings
	profiler *profiler // nil without -cpuprofile

	server      *server
	done, turns int
}

func (s settings) sidesOf(r row) []side {
	return slices.DeleteFunc(slices.Clone(r.sides), func(of side) bool { return len(s.only) > 0 && !slices.Contains(s.only, of.name) })
}

func (s settings) roundsOf(r row) int { return cmp.Or(r.rounds, s.rounds) }

// run reports a row's failure in its result, and goes on to the next.
func (r *runner) run(ctx context.Context, rows []row) report {
	defer func() { r.server.stop() }()
	for _, row := range rows {
		r.turns += r.roundsOf(row) * len(r.sidesOf(row))
	}
	var all report
	for _, row := range rows {
		if ctx.Err() != nil {
			break
		}
		result := rowResult{Name: row.name, Title: row.title, Machine: describeMachine()}
		if err := r.runRow(ctx, row, &result); err != nil {
			result.Sides, result.Failure = nil, err.Error()
			fmt.Fprintf(r.progress, "%s FAILED: %v\n", row.name, err)
		}
		for _, t := range row.targets {
			if v, ran := t.judge(row, result); ran {
				result.Verdicts = append(result.Verdicts, v)
			}
		}
		all.Rows = append(all.Rows, result)
	}
	return all
}

func (r *runner) runRow(ctx context.Context, row row, result *rowResult) (err error) {
	if r.server == nil || r.server.deployment != row.on {
		r.server.stop()
		if r.server, err = startServer(ctx, row.on); err != nil {
			return err
		}
	}
	result.Server = r.server.description
	sides := r.sidesOf(row)
	result.Sides = make([]sideResult, len(sides))
	stages := make([]*stage, len(sides))
	defer func() {
		for _, s := range stages {
			if s != nil {
				err = errors.Join(err, s.close())
			}
		}
	}()

	rounds := r.roundsOf(row)
	for round := range rounds {
		for turn := range sides {
			i := (turn + round) % len(sides) // so that no side is always first
			if stages[i] == nil {
				stages[i] = newStage(r.settings, r.server, row.work, sides[i])
				err = stages[i].open(ctx)
			}
			s := stages[i]
			var measured figures
			if err == nil {
				measured, err = r.measure(ctx, s, s.side.name == row.sides[0].name)
			}
			if err == nil && (!s.work.kept || round == rounds-1) {
				err, stages[i] = errors.Join(s.check(ctx), s.close()), nil
			}
			if err != nil {
				return fmt.Errorf("%s, round %d: %w", s.side.name, round+1, err)
			}
			result.Sides[i].add(s.side.name, measured, s.notes)
			s.notes = nil
			r.done++
			fmt.Fprintf(r.progress, "[%d/%d] %s, round %d, %s: %s\n", r.done, r.turns, row.name, round+1, s.side.name, measured.headline())
		}
	}
	return nil
}

func (r *runner) measure(ctx context.Context, s *stage, isProduct bool) (measured figures, err error) {
	work := func() { measured, err = s.round(ctx) }
	if s.side.measure != nil {
		work = func() { measured, err = s.side.measure(ctx, s) }
	}
	if r.profiler == nil || !isProduct {
		work()
		return measured, err
	}
	profileErr := r.profiler.during(work)
	return measured, errors.Join(err, profileErr)
}
