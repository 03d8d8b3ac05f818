package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/faults/internal/check"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/faults/internal/schedule"
)

func soundReport() *report {
	r := &report{history: &history.History{}, schedule: &schedule.Schedule{
		Faults: []*schedule.Fault{{Name: "service killed", Fired: 1, Missed: 1}},
		Stalls: []schedule.Stall{{After: "service killed", Took: 9 * time.Second, Charged: time.Second}},
	}}
	answered := []history.Arrival{{Result: history.Result{Outcome: history.Answered}}}
	for kind := range history.Kinds {
		r.history.Calls = append(r.history.Calls, &history.Call{Order: history.Order{Kind: kind}, Arrivals: answered})
	}
	return r
}

func TestAStallThatWasMongoDBsIsShownAndPasses(t *testing.T) {
	var out strings.Builder
	require.True(t, soundReport().print(&out))
	require.Contains(t, out.String(), "9.0s (1.0s without")
}

func TestARunFails(t *testing.T) {
	for message, spoil := range map[string]func(*report){
		`"service killed" never fired`:     func(r *report) { r.schedule.Faults[0].Fired = 0 },
		"no call of kind add was answered": func(r *report) { r.history.Calls = r.history.Calls[1:] },
		"such as x, were unwritable":       func(r *report) { r.schedule.Stalls[0].Late = []string{"x"} },
		"exactly once: 1":                  func(r *report) { r.violations = []check.Violation{{Rule: check.ExactlyOnce}} },
	} {
		r := soundReport()
		spoil(r)
		var out strings.Builder
		require.False(t, r.print(&out), message)
		require.Contains(t, out.String(), message)
	}
}
