// Bench measures Oncebox against hand-written transactions, on servers that it starts itself.
//
//	go run ./bench                                    # the main table
//	go run ./bench -filter '^extra/' -json > run.json # other deployments and sizes
//	go run ./bench -filter '^soak$'
//	go run ./bench -filter '^hot$' -sides oncebox -cpuprofile cpu.out
//	go run ./bench -markdown docs/performance.md -chart docs/performance.svg -from run.json
//
// The sides of a row take turns, each in a fresh database, and figures are medians of the rounds. The exit
// status is 1 if a call fails or what is stored differs from what was acknowledged. A missed target is only reported.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

func main() {
	cmd, err := parseCommand(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = cmd.execute(ctx, allRows(cmd.settings), os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (c command) execute(ctx context.Context, rows []row, stdout, stderr io.Writer) error {
	if c.list {
		for _, r := range rows {
			fmt.Fprintf(stdout, "%-22s %s\n", r.name, r.title)
		}
		return nil
	}
	if c.markdown != "" {
		if _, _, err := readPage(c.markdown); err != nil {
			return err // now, rather than after minutes of measuring
		}
	}
	c.progress = stderr
	run := runner{settings: c.settings}
	if c.cpuProfile != "" {
		run.profiler = new(profiler)
	}
	results, err := c.results(ctx, rows, &run)
	if err != nil {
		return err
	}
	if c.json {
		encoder := json.NewEncoder(stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(results)
		stdout = stderr
	}
	fmt.Fprint(stdout, results.text())
	if run.profiler != nil {
		err = errors.Join(err, run.profiler.write(c.cpuProfile))
	}
	if err := errors.Join(err, results.failures(), ctx.Err()); err != nil {
		return err
	}
	if c.markdown != "" {
		err = results.rewritePage(c.markdown)
	}
	if c.chart != "" {
		err = errors.Join(err, results.writeChart(c.chart))
	}
	return err
}

// results reads the saved runs if there are any, and measures otherwise.
func (c command) results(ctx context.Context, rows []row, run *runner) (report, error) {
	if len(c.from) == 0 {
		chosen, err := c.choose(rows)
		if err != nil {
			return report{}, err
		}
		return run.run(ctx, chosen), nil
	}
	saved, err := readReports(c.from)
	saved.Rows = slices.DeleteFunc(saved.Rows, func(r rowResult) bool { return c.filter != nil && !c.filter.MatchString(r.Name) })
	if err == nil && len(saved.Rows) == 0 {
		err = fmt.Errorf("no saved row matches -filter %q", c.filter)
	}
	return saved, err
}
