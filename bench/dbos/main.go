// Command dbos measures durable steps beside DBOS Transact for Go. It starts a
// MongoDB and a PostgreSQL, each with its default durability, and gives both
// sides the same work in turns: workflows of three steps that answer at once.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"
)

func main() {
	var l load
	flag.IntVar(&l.callers, "callers", 64, "calls under way at once")
	flag.DurationVar(&l.length, "time", 10*time.Second, "length of each side's round")
	rounds := flag.Int("rounds", 3, "rounds to take the median of")
	profile := flag.String("cpuprofile", "", "write this process's CPU profile to `file`")
	flag.Parse()
	if l.callers < 1 || l.length <= 0 || *rounds < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "dbos: -callers, -time and -rounds must be positive, and there are no arguments")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := compare(ctx, l, *rounds, *profile)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "dbos:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context, l load, rounds int, profile string) error {
	var sides []*side
	for _, start := range []func(context.Context) (*side, error){startOncebox, startDBOS} {
		s, err := start(ctx)
		if err != nil {
			return err
		}
		defer s.stop()
		if _, err := (load{l.callers, l.length / 4}).measure(ctx, s); err != nil {
			return fmt.Errorf("warm up %s: %w", s.name, err)
		}
		sides = append(sides, s)
	}
	if profile != "" {
		file, err := os.Create(profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Printf("%d steps, %d callers, %d cores, %s a round\n", stepsEach, l.callers, runtime.NumCPU(), l.length)
	rates := make([][]float64, len(sides))
	for round := range rounds {
		for turn := range sides {
			i := (round + turn) % len(sides) // so that neither always follows the other's clean-up
			rate, err := l.measure(ctx, sides[i])
			if err != nil {
				return fmt.Errorf("%s: %w", sides[i].name, err)
			}
			rates[i] = append(rates[i], rate)
			fmt.Printf("round %d  %-40s %6.0f workflows/s\n", round+1, sides[i].name, rate)
		}
	}
	for i, s := range sides {
		fmt.Printf("median   %-40s %6.0f workflows/s\n", s.name, median(rates[i]))
	}
	fmt.Printf("ratio    %.2f\n", median(rates[0])/median(rates[1]))
	return nil
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
