package servers

import (
	"context"
	"errors"
	"time"
)

const (
	// startTimeout bounds each wait for a server. It is generous, for machines under load.
	startTimeout = 3 * time.Minute
	pollInterval = 10 * time.Millisecond
)

// poll calls check until it is done. The error of an unfinished check explains a timeout.
func poll(ctx context.Context, check func(context.Context) (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		done, err := check(ctx)
		if done {
			return err
		}
		select {
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(pollInterval):
		}
	}
}
