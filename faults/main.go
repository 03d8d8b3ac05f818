// Command faults runs three service processes against real servers, breaks them
// on a schedule drawn from a seed, and checks that Oncebox kept its promises.
//
//	go run ./faults -seed 1 -for 5m
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"time"

	"github.com/oncebox/oncebox/faults/internal/check"
	"github.com/oncebox/oncebox/faults/internal/cluster"
	"github.com/oncebox/oncebox/faults/internal/schedule"
	"github.com/oncebox/oncebox/faults/internal/service"
	"github.com/oncebox/oncebox/faults/internal/workload"
)

// orderLimit is how long the checker may take over one entry.
const orderLimit = time.Minute

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if config, isService := os.LookupEnv(service.ConfigVariable); isService {
		err = service.Main(ctx, config)
	} else {
		err = drive(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "faults:", err)
		os.Exit(1)
	}
}

func drive(ctx context.Context) error {
	var c cluster.Cluster
	seed := flag.Uint64("seed", 1, "decides the order of the faults and each client's calls")
	duration := flag.Duration("for", time.Minute, "how long to run; the run goes on until every fault has fired")
	extra := flag.Uint("extra", 100, "extra clients whose calls seldom conflict; thousands make for large groups and many calls")
	flag.BoolVar(&c.Sharded, "sharded", false, "run on two shards behind mongos, with chunks moving")
	flag.BoolVar(&c.Verbose, "v", false, "print the services' logs")
	only := regexp.MustCompile("")
	flag.TextVar(only, "only", only, "cause only the faults whose names match this `regexp`")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	}

	defer c.Stop()
	if err := c.Start(ctx); err != nil {
		return err
	}
	clients := workload.Start(ctx, &c, *seed, int(*extra))
	faults := schedule.New(&c, clients)
	if err := faults.Keep(only); err != nil {
		return err
	}
	if err := faults.Run(ctx, *seed, *duration, os.Stderr); err != nil {
		return err
	}
	h, err := clients.Finish(ctx)
	if err != nil {
		return err
	}
	r := report{seed: *seed, took: clients.Elapsed(), history: h, schedule: faults}
	c.Stop()
	r.violations = check.History(h, orderLimit)
	if !r.print(os.Stdout) {
		return errors.New("the run failed")
	}
	return nil
}
