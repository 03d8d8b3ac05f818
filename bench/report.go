package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
)

// report is what -json prints and -from reads.
type report struct {
	Rows []rowResult `json:"rows"`
}

type rowResult struct {
	Name     string       `json:"name"`
	Title    string       `json:"title"`
	Machine  string       `json:"machine"`
	Server   string       `json:"server"`
	Sides    []sideResult `json:"sides,omitempty"`
	Verdicts []verdict    `json:"targets,omitempty"`
	// Failure is why the row has no figures: a call failed, or what was stored differs from what was acknowledged.
	Failure string `json:"failure,omitempty"`
}

type sideResult struct {
	Name    string    `json:"name"`
	Medians figures   `json:"medians"`
	Rounds  []figures `json:"rounds"`
	Notes   []string  `json:"notes,omitempty"`
}

// add takes in a round. A figure that a round lacks counts as zero there.
func (s *sideResult) add(name string, round figures, notes []string) {
	s.Name, s.Rounds, s.Notes = name, append(s.Rounds, round), append(s.Notes, notes...)
	s.Medians = figures{}
	for _, round := range s.Rounds {
		for figure := range round {
			var values []float64
			for _, round := range s.Rounds {
				values = append(values, round[figure])
			}
			s.Medians[figure] = median(values)
		}
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r rowResult) median(side, figure string) (value float64, ok bool) {
	if i := slices.IndexFunc(r.Sides, func(s sideResult) bool { return s.Name == side }); i >= 0 {
		value, ok = r.Sides[i].Medians[figure]
	}
	return value, ok
}

// failures is nil if every row's calls succeeded and its check held. A missed target is no failure.
func (r report) failures() (err error) {
	for _, row := range r.Rows {
		if row.Failure != "" {
			err = errors.Join(err, fmt.Errorf("%s failed: %s", row.Name, row.Failure))
		}
	}
	return err
}

// readReports joins saved runs. A later row replaces an earlier one of the same name.
func readReports(paths []string) (joined report, err error) {
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			return joined, err
		}
		var saved report
		if err := json.Unmarshal(data, &saved); err != nil {
			return joined, fmt.Errorf("%s is not the output of -json: %w", path, err)
		}
		if len(saved.Rows) == 0 {
			return joined, fmt.Errorf("%s has no rows", path)
		}
		for _, row := range saved.Rows {
			if i := slices.IndexFunc(joined.Rows, func(r rowResult) bool { return r.Name == row.Name }); i >= 0 {
				joined.Rows[i] = row
			} else {
				joined.Rows = append(joined.Rows, row)
			}
		}
	}
	return joined, nil
}
