package main

import (
	"bufio"
	"context"
	"strings"
	"time"
)

// restFactor stretches the pause after a slow count, so that a watch left
// running keeps the server busy for a fifth of the time at most.
const restFactor = 4

// watch repeats draw until it is interrupted. Once one round has worked it
// outlasts errors, since a failover is just when someone is watching.
func (a *app) watch(ctx context.Context, interval time.Duration, draw func(*screen) error) error {
	for first := true; ; first = false {
		var text strings.Builder
		frame := *a.out
		frame.Writer = bufio.NewWriter(&text)
		began := time.Now()
		err := draw(&frame)
		frame.Flush()
		pause := interval
		switch {
		case ctx.Err() != nil:
			return nil
		case err != nil && first:
			return err
		case err != nil:
			a.report(classify(ctx, err))
		default:
			pause = max(interval, restFactor*time.Since(began))
			a.showFrame(text.String(), first, pause)
		}
		if err := a.out.Flush(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (a *app) showFrame(frame string, first bool, pause time.Duration) {
	_, height := a.out.size()
	if a.json || !a.out.terminal {
		if !a.json && !first {
			a.out.blank()
		}
		a.out.put(frame)
		return
	}
	lines, note := strings.Split(frame, "\n"), ""
	if room := height - 2; room > 0 && len(lines) > room {
		lines, note = append(lines[:room-1], ""), " The rest needs a taller terminal."
	}
	a.out.put("\x1b[H\x1b[2J" + strings.Join(lines, "\n") + "\n")
	a.out.line(plain, "Refreshes in %s; Ctrl-C stops.%s", span(max(pause, time.Second)), note)
}
