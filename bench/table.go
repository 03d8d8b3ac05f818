package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var columns = []string{rate, p50, p99, commands, cpuTime}

// number shows about three significant digits, and all of a whole part.
func number(value float64) string {
	decimals := 0
	switch size := math.Abs(value); {
	case size == 0:
	case size < 0.1:
		decimals = 3
	case size < 10:
		decimals = 2
	case size < 100:
		decimals = 1
	}
	return message.NewPrinter(language.English).Sprintf(fmt.Sprintf("%%.%df", decimals), value)
}

// named shows figures as a list.
func (f figures) named(names []string) string {
	var parts []string
	for _, name := range names {
		if value, ok := f[name]; ok {
			parts = append(parts, name+" "+number(value))
		}
	}
	return strings.Join(parts, "; ")
}

// others names the figures that have no column.
func (f figures) others() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f)), func(name string) bool { return slices.Contains(columns, name) })
}

func (f figures) headline() string {
	return f.named(slices.Concat([]string{rate, p99, commands}, f.others()))
}

// cells is the table: a heading, then a line for each side. The ratio is the first side's rate over that line's.
func (r report) cells(label func(rowResult) string) [][]string {
	heading := slices.Concat([]string{"work", "side"}, columns, []string{"ratio", "target"})
	lines := [][]string{heading}
	for _, row := range r.Rows {
		block := make([][]string, max(1, len(row.Sides), len(row.Verdicts)))
		for i := range block {
			block[i] = make([]string, len(heading))
		}
		block[0][0] = label(row)
		ratio, target := len(heading)-2, len(heading)-1
		for i, side := range row.Sides {
			block[i][1] = side.Name
			for j, column := range columns {
				if value, ok := side.Medians[column]; ok {
					block[i][2+j] = number(value)
				}
			}
			if i > 0 && side.Medians[rate] > 0 {
				block[i][ratio] = number(row.Sides[0].Medians[rate]/side.Medians[rate]) + "×"
			}
		}
		for i, v := range row.Verdicts {
			block[i][target] = v.String()
		}
		if row.Failure != "" {
			block[0][target] = "FAILED"
		}
		lines = append(lines, block...)
	}
	return lines
}

// footnotes are the figures that have no column, the sides' notes, and what the rows ran on.
func (r report) footnotes(label func(rowResult) string) (notes []string) {
	var settings []string
	for _, row := range r.Rows {
		for _, side := range row.Sides {
			said := slices.DeleteFunc(append([]string{side.Medians.named(side.Medians.others())}, side.Notes...), func(s string) bool { return s == "" })
			if len(said) > 0 {
				notes = append(notes, fmt.Sprintf("%s (%s): %s", label(row), side.Name, strings.Join(said, "; ")))
			}
		}
		for i, setting := range []string{row.Machine, row.Server} {
			if i == 1 && setting != "" && setting != r.Rows[0].Server {
				setting = label(row) + ": " + setting
			}
			if setting != "" && !slices.Contains(settings, setting) {
				settings = append(settings, setting)
			}
		}
	}
	return append(notes, settings...)
}

func isNumeric(column int) bool { return column >= 2 && column <= 2+len(columns) }

// text is the report for a terminal, with rows under the names that -filter takes.
func (r report) text() string {
	name := func(row rowResult) string { return row.Name }
	lines := r.cells(name)
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var out strings.Builder
	for _, line := range lines {
		for i, cell := range line {
			if isNumeric(i) {
				line[i] = fmt.Sprintf("%*s", widths[i], cell)
			} else {
				line[i] = fmt.Sprintf("%-*s", widths[i], cell)
			}
		}
		fmt.Fprintln(&out, strings.TrimRight(strings.Join(line, "  "), " "))
	}
	return out.String() + "\n" + strings.Join(r.footnotes(name), "\n") + "\n"
}
