package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oncebox/oncebox/internal/steprecord"
)

// stepRun is the step record of a call that has not committed.
type stepRun struct {
	*steprecord.Run
	records collection
	// live is whether a runner had it when it was read.
	live bool
	// change is what a new build would change about it.
	change string
	// opened is nil unless the keys were given. It has an element for each step.
	opened []openedStep
	input  *opened
}

const damaged steprecord.State = "damaged"

func (c collection) runs() steprecord.Collection { return steprecord.Open(c.Database(), c.component) }

// readRun turns a record that cannot be read into a row that says so.
func readRun(records collection, now time.Time, run *steprecord.Run, err error) (stepRun, error) {
	if errors.Is(err, steprecord.ErrUnreadable) {
		run, err = &steprecord.Run{State: damaged, Reason: err.Error()}, nil
	}
	return stepRun{Run: run, records: records, live: err == nil && run.Live(now)}, err
}

func findRuns(ctx context.Context, found catalog, id string) (runs []stepRun, err error) {
	for _, records := range found.runs {
		stored, err := records.runs().Get(ctx, id)
		if errors.Is(err, steprecord.ErrNoRun) {
			continue
		}
		run, err := readRun(records, found.Now, stored, err)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", records.Name(), err)
		}
		run.ID = id
		runs = append(runs, run)
	}
	return runs, nil
}

func findRun(ctx context.Context, found catalog, id string) (stepRun, error) {
	runs, err := findRuns(ctx, found, id)
	switch {
	case err != nil:
		return stepRun{}, err
	case len(runs) == 0:
		return stepRun{}, notFound("run %q not found in database %s; a run that commits leaves only its reply, which inbox-inspect show finds", id, found.Database)
	case len(runs) > 1:
		return stepRun{}, usage("both %s and %s have a run %q; pick one with --component", runs[0].records.component, runs[1].records.component, id)
	}
	return runs[0], nil
}

func (r stepRun) json() any {
	type step struct {
		Place    int                `json:"place"`
		Name     string             `json:"name"`
		Kind     steprecord.Kind    `json:"kind"`
		Outcome  steprecord.Outcome `json:"outcome"`
		Sent     string             `json:"sent,omitempty"`
		ResendBy string             `json:"resendBy,omitempty"`
		openedStep
	}
	steps := make([]step, len(r.Steps))
	for i, s := range r.Steps {
		steps[i] = step{Place: i + 1, Name: s.Name, Kind: s.Kind, Outcome: s.Outcome, Sent: jsonTime(s.Sent), ResendBy: jsonTime(s.ResendBy)}
		if r.opened != nil {
			steps[i].openedStep = r.opened[i]
		}
	}
	return struct {
		origin
		ID            string           `json:"id"`
		Operation     string           `json:"operation"`
		Entry         string           `json:"entry,omitempty"`
		State         steprecord.State `json:"state"`
		NeedsOperator bool             `json:"needsOperator"`
		Live          bool             `json:"live"`
		Reason        string           `json:"reason,omitempty"`
		Change        string           `json:"change,omitempty"`
		Started       string           `json:"started,omitempty"`
		Due           string           `json:"due,omitempty"`
		Erased        string           `json:"erased,omitempty"`
		Input         *opened          `json:"input,omitempty"`
		Steps         []step           `json:"steps"`
	}{r.records.origin(), r.ID, r.Operation, r.Entry, r.State, r.State.NeedsOperator(), r.live, r.Reason, r.change,
		jsonTime(r.Started), jsonTime(r.Due), jsonTime(r.Erased), r.input, steps}
}

func runColumns(last string) []column {
	return []column{
		{title: "ID"}, {title: "STATE"}, {title: "AGE"}, {title: "COMPONENT", yields: expendable},
		{title: "OPERATION", yields: shrinks}, {title: "ENTRY", yields: expendable}, {title: last, yields: shrinks},
	}
}

func (r stepRun) cells(now time.Time) []string {
	steps := make([]string, len(r.Steps))
	for i, s := range r.Steps {
		steps[i] = s.Name + ":" + string(s.Outcome)
	}
	slices.Reverse(steps) // a narrow terminal then keeps the one that the run stopped at
	last := cmp.Or(r.change, strings.Join(steps, " "), r.Reason, missing)
	return []string{orMissing(r.ID), string(r.State), age(r.Started, now), r.records.component, orMissing(r.Operation), orMissing(r.Entry), last}
}

func (r stepRun) describe(out *screen, now time.Time) {
	out.line(yellow, "%s has not committed; its run is %s", r.ID, r.State)
	out.field("stored in", r.records.Name())
	out.field("operation", orMissing(r.Operation))
	out.field("entry", cmp.Or(r.Entry, r.Creates, missing))
	out.field("started", when(r.Started, now))
	if r.Reason != "" {
		out.field("reason", r.Reason)
	}
	out.field("next", r.next(now))
	if r.input != nil {
		out.value("input", r.input.text)
	}
	out.blank()
	steps := out.table("  ", column{title: "#"}, column{title: "STEP"}, column{title: "KIND"}, column{title: "OUTCOME"},
		column{title: "SENT"}, column{title: "SAFE TO RESEND", yields: shrinks})
	for i, s := range r.Steps {
		steps.row(fmt.Sprint(i+1), s.Name, string(s.Kind), string(s.Outcome), timestamp(s.Sent), resending(s, now))
	}
	steps.end()
	for i, s := range r.opened {
		out.blank()
		out.line(bold, "  %s", steprecord.Label(i, r.Steps[i].Name))
		out.field("key", orMissing(s.Key))
		if s.Answer != nil {
			out.value("answer", s.Answer.text)
		}
	}
}

func (r stepRun) next(now time.Time) string {
	switch {
	case r.live:
		return "a runner has it now"
	case r.State == damaged:
		return "nothing, until the record is mended"
	case !r.State.Unfinished():
		return "nothing; the record is removed " + relative(r.Expires, now)
	case !r.Erased.IsZero():
		return "an operator abandons it; its input and answers were erased " + relative(r.Erased, now)
	case r.State.NeedsOperator():
		return "an operator retries or abandons it"
	case r.Due.After(now):
		return "the service tries again " + relative(r.Due, now)
	}
	return "the service takes it up, if one is running"
}

func resending(s steprecord.Step, now time.Time) string {
	switch why := s.Unsafe(now); {
	case s.Answered():
		return missing
	case why != "":
		return "no: " + why
	case s.Kind == steprecord.Keyed && s.ResendBy.After(now):
		return "for " + span(s.ResendBy.Sub(now))
	}
	return "yes"
}
