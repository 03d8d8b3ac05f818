package store

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"
)

const (
	// OutageLimit is how long a call waits for MongoDB to come back. An election takes about 12 seconds.
	OutageLimit = 30 * time.Second
	// ContentionLimit is how long a call keeps trying against other writers.
	ContentionLimit = 90 * time.Second

	shortestPause = time.Millisecond
	longestPause  = 250 * time.Millisecond
)

// Backoff paces the retries of one piece of work. The zero value is ready.
type Backoff struct {
	// Longest, unless it is zero, replaces the usual limit on a pause.
	Longest time.Duration

	since time.Time
	pause time.Duration
}

// Waited is the time since the backoff was first used.
func (b *Backoff) Waited() time.Duration {
	if b.since.IsZero() {
		b.since = time.Now()
	}
	return time.Since(b.since)
}

// Wait pauses, a little longer each time. It reports false if limit has passed or ctx has ended.
func (b *Backoff) Wait(ctx context.Context, limit time.Duration) bool {
	if b.Waited() > limit {
		return false
	}
	b.pause = min(max(b.pause*3/2, shortestPause), cmp.Or(b.Longest, longestPause))
	timer := time.NewTimer(b.pause/2 + rand.N(b.pause))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// Persist repeats work that is safe to repeat for as long as it fails with
// [ErrTemporary], and ends with [ErrUnavailable] after [OutageLimit].
func Persist(ctx context.Context, work func() error) error {
	backoff := Backoff{since: time.Now()}
	for {
		err := work()
		switch {
		case !errors.Is(err, ErrTemporary) && !errors.Is(err, ErrWriteConflict):
			return err
		case backoff.Wait(ctx, OutageLimit):
		case ctx.Err() != nil:
			return Because(ctx.Err(), err)
		default:
			return Because(ErrUnavailable, err)
		}
	}
}
