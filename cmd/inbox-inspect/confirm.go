package main

import (
	"bufio"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
)

func (a *app) addYes(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&a.yes, "yes", "y", false, "go ahead without asking")
}

// confirm says what is about to change and waits for consent. It talks on the
// error output, so that it is seen when the answer is piped or is JSON.
func (a *app) confirm(ctx context.Context, plan func(out *screen)) error {
	talk := newScreen(os.Stderr)
	defer talk.Flush()
	plan(talk)
	if a.yes {
		return nil
	}
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return usage("nothing was changed: there is no terminal to ask on; add --yes to go ahead")
	}
	talk.put("Go ahead? [y/N] ")
	talk.Flush()
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of the input is a no
		typed <- line
	}()
	var answer string
	select {
	case answer = <-typed:
	case <-ctx.Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		talk.blank()
	}
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return fail("declined", exitFinding, "nothing was changed")
	}
	return nil
}

// change is something done to one event or run.
type change struct {
	origin
	ID     string `json:"id"`
	Action string `json:"action"`
	apply  func(context.Context) error
}

// apply makes changes in order, and reports those that it made even if a later one fails.
func (a *app) apply(ctx context.Context, h heading, changes []change) (err error) {
	if a.json {
		err = a.out.beginList(h, "changes")
	}
	for i := 0; i < len(changes) && err == nil; i++ {
		c := changes[i]
		if err = c.apply(ctx); err == nil && a.json {
			err = a.out.item(i == 0, c)
		} else if err == nil {
			a.out.line(green, "%s: %s", c.ID, c.Action)
		}
	}
	if err == nil && a.json {
		a.out.endList(false)
	}
	return err
}

// refused is for a change that the state of its subject rules out.
func refused(id string, why any) error { return fail("refused", exitFinding, "%s: %v", id, why) }
