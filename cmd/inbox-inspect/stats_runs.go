package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oncebox/oncebox/internal/steprecord"
)

type runStats struct {
	origin
	Unfinished   int64                      `json:"unfinished"`
	NeedOperator int64                      `json:"needOperator"`
	Oldest       string                     `json:"oldest,omitempty"`
	States       map[steprecord.State]int64 `json:"states"`

	oldest time.Time
}

func countRuns(ctx context.Context, records collection) (runStats, error) {
	s := runStats{origin: records.origin(), States: map[steprecord.State]int64{}}
	counts, err := records.runs().Counts(ctx)
	for _, c := range counts {
		if s.States[c.State] = c.Runs; !c.State.Unfinished() {
			continue
		}
		if s.Unfinished += c.Runs; c.State.NeedsOperator() {
			s.NeedOperator += c.Runs
		}
		if s.oldest.IsZero() || c.Oldest.Before(s.oldest) {
			s.oldest = c.Oldest
		}
	}
	s.Oldest = jsonTime(s.oldest)
	return s, err
}

func (s stats) printRuns(out *screen) {
	if len(s.Runs) == 0 {
		return
	}
	out.blank()
	rows := out.table("", column{title: "RUNS", yields: shrinks}, column{title: "UNFINISHED", right: true}, column{title: "NEED OPERATOR", right: true},
		column{title: "OLDEST"}, column{title: "STATES", yields: expendable})
	for _, r := range s.Runs {
		var states []string
		for _, state := range steprecord.States() {
			if n := r.States[state]; n > 0 && state.Unfinished() {
				states = append(states, fmt.Sprintf("%d %s", n, state))
			}
		}
		rows.row(r.Collection, humanize.Comma(r.Unfinished), humanize.Comma(r.NeedOperator), relative(r.oldest, s.Now), orMissing(strings.Join(states, ", ")))
	}
	rows.end()
}
