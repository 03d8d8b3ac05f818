package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"
)

// maxLength keeps a round well inside the retention, or the check would miss records that rightly expired.
const maxLength = retention / 2

// command is the command line.
type command struct {
	settings
	filter                      *regexp.Regexp
	json, list                  bool
	cpuProfile, markdown, chart string
	from                        []string
}

func parseCommand(args []string, usage io.Writer) (c command, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.Func("filter", "run the rows whose names match this `regexp` (default: all but extra/… and soak)", func(text string) (err error) {
		c.filter, err = regexp.Compile(text)
		return err
	})
	flags.Func("sides", "run only the sides with these `names`, such as oncebox,tight", func(text string) error {
		for name := range strings.SplitSeq(text, ",") {
			c.only = append(c.only, strings.TrimSpace(name))
		}
		return nil
	})
	flags.Func("from", "measure nothing, and report these `files` saved from -json", func(path string) error {
		c.from = append(c.from, path)
		return nil
	})
	flags.IntVar(&c.rounds, "rounds", 3, "how many rounds each median is taken from")
	flags.DurationVar(&c.length, "for", 1500*time.Millisecond, "the length of one side's round")
	flags.DurationVar(&c.soak, "soak", 10*time.Minute, "the length of the row named soak")
	flags.BoolVar(&c.list, "list", false, "list the rows")
	flags.BoolVar(&c.json, "json", false, "print JSON, and move the table to standard error")
	flags.StringVar(&c.cpuProfile, "cpuprofile", "", "write a CPU profile of the product's rounds to this `file`")
	flags.StringVar(&c.markdown, "markdown", "", "rewrite this `page` between "+beginMarker+" and "+endMarker)
	flags.StringVar(&c.chart, "chart", "", "draw the rates into this SVG `file`")

	// Flags may follow the files of -from.
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		if len(c.from) == 0 {
			return c, fmt.Errorf("unexpected argument %q; rows are chosen with -filter", flags.Arg(0))
		}
		c.from = append(c.from, flags.Arg(0))
	}
	switch {
	case err != nil:
	case c.rounds < 1:
		err = errors.New("-rounds must be 1 or more")
	case min(c.length, c.soak) <= 0 || max(c.length, c.soak) > maxLength:
		err = fmt.Errorf("-for and -soak must be above zero and at most %s", maxLength)
	case len(c.from) > 0 && (c.cpuProfile != "" || len(c.only) > 0):
		err = errors.New("-from measures nothing, so it takes neither -cpuprofile nor -sides")
	}
	return c, err
}

// choose returns the rows that have something to run.
func (c command) choose(rows []row) (chosen []row, err error) {
	var names []string
	for _, r := range rows {
		if c.filter == nil && !r.byDefault() || c.filter != nil && !c.filter.MatchString(r.name) {
			continue
		}
		for _, s := range r.sides {
			if !slices.Contains(names, s.name) {
				names = append(names, s.name)
			}
		}
		if len(c.sidesOf(r)) > 0 {
			chosen = append(chosen, r)
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("no row matches -filter %q; -list shows their names", c.filter)
	}
	for _, name := range c.only {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("-sides: these rows have no side %q, only %s", name, strings.Join(names, ", "))
		}
	}
	return chosen, nil
}
