package commit

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// OutageLimit is how long a call waits for MongoDB to come back. An election takes about 12 seconds.
	OutageLimit = 30 * time.Second
	// ContentionLimit is how long a call keeps trying against other writers.
	ContentionLimit = 90 * time.Second
	// commandLimit is how long a command may go unanswered, so that a frozen primary is left behind.
	commandLimit = 4 * time.Second

	firstPause   = time.Millisecond
	longestPause = 250 * time.Millisecond
)

// Patience paces the retries of one piece of work. The zero value is ready.
type Patience struct {
	since time.Time
	pause time.Duration
}

// Waited is the time since the first Wait.
func (p *Patience) Waited() time.Duration {
	if p.since.IsZero() {
		p.since = time.Now()
	}
	return time.Since(p.since)
}

// Wait pauses, a little longer each time. It reports false if limit has passed or ctx has ended.
func (p *Patience) Wait(ctx context.Context, limit time.Duration) bool {
	if p.Waited() > limit {
		return false
	}
	p.pause = min(max(p.pause*3/2, firstPause), longestPause)
	timer := time.NewTimer(jittered(p.pause))
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

func jittered(pause time.Duration) time.Duration { return pause/2 + rand.N(pause) }

// Persist repeats a command that is safe to repeat for as long as it fails in a
// passing way, and ends with [ErrUnavailable] after [OutageLimit].
func Persist(ctx context.Context, command func(context.Context) error) error {
	patience := Patience{since: time.Now()}
	for {
		err := Bounded(ctx, 0, command)
		switch {
		case err == nil || !Passing(err):
			return err
		case patience.Wait(ctx, OutageLimit):
		case ctx.Err() != nil:
			return because(ctx.Err(), err)
		default:
			return because(ErrUnavailable, err)
		}
	}
}

// Bounded runs a command that carries size bytes under its time limit.
func Bounded(ctx context.Context, size int, command func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, commandLimit+time.Duration(size>>20)*time.Second)
	defer cancel()
	return command(ctx)
}
