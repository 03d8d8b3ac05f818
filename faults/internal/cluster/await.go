package cluster

import (
	"context"
	"fmt"
	"time"
)

const (
	// awaitLimit is far more than a loaded machine needs for anything that a run waits for.
	awaitLimit    = 3 * time.Minute
	awaitInterval = 25 * time.Millisecond
)

// Await repeats try until it succeeds.
func Await(ctx context.Context, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, awaitLimit)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		if !Sleep(ctx, awaitInterval) {
			return fmt.Errorf("gave up waiting for %s: %w", what, err)
		}
	}
}

// Sleep reports false if ctx ended first.
func Sleep(ctx context.Context, duration time.Duration) bool {
	if duration == 0 {
		return ctx.Err() == nil
	}
	select {
	case <-time.After(duration):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
