// Inbox-inspect answers, for someone on call, whether a call happened, what it
// answered, and what is stuck. It reads the collections of Oncebox and of Toa,
// and needs no more than a read-only user for that.
//
// It exits with 0 if all is fine, 1 for a finding or when nothing was found, and
// 2 for bad usage or when the database could not be read.
package main

import (
	"context"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

// memoryGoal has the collector keep up with replies of many megabytes. It is no hard limit.
const memoryGoal = 48 << 20

func main() {
	debug.SetMemoryLimit(memoryGoal)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	os.Exit(run(ctx, os.Args[1:]))
}

// app holds what all commands share.
type app struct {
	target    target
	json, yes bool
	out       *screen
}

func run(ctx context.Context, args []string) int {
	a := &app{out: newScreen(os.Stdout), json: asksForJSON(args)}
	defer a.out.Flush()
	args, err := a.target.takeURI(args)
	if err == nil {
		root := a.root()
		root.SetArgs(args)
		err = root.ExecuteContext(ctx)
	}
	if err == nil {
		err = a.out.Flush()
	}
	return a.conclude(ctx, err)
}

func (a *app) root() *cobra.Command {
	root := group("inbox-inspect", "Did that call happen, what did it answer, and what is stuck?",
		a.checkCommand(), a.statsCommand(), a.showCommand(), a.listCommand(), a.doctorCommand(), a.outboxCommand(), a.runsCommand())
	root.Long = root.Short + `

Connects with --uri, --context or MONGODB_URI. A read-only user is enough for
every command but retry and abandon.

Exits with 0 if all is fine, 1 for a finding or when nothing was found, and
2 for bad usage or when the database could not be read.`
	root.Version = version()
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(flagError)
	root.PersistentFlags().BoolVar(&a.json, "json", a.json, "print JSON, errors included")
	a.target.addFlags(root)
	_ = root.RegisterFlagCompletionFunc("component", a.completeComponent) // the flag was just added
	return root
}

func version() string {
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
