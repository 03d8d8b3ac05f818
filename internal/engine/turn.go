package engine

import (
	"context"
	"slices"
	"time"
)

// Calls to one document take turns, so that each starts from the state that the
// one before left, committed or not. A turn can be taken away at any time.
//
// A turn is measured in ticks while others wait. A pause of the whole process
// counts as one tick, so it does not cost a quick body its turn.
const (
	turnTick       = 10 * time.Millisecond
	firstAllowance = 5
	// maxAllowance is what a call can work up to by overrunning. Each time it gets
	// twice as long, or a slow body on a busy document would never commit.
	maxAllowance = 320
)

type turn struct {
	holder  *call
	ticks   int
	waiting []*call
	timer   *time.Timer
}

func (t *turn) pass() {
	t.holder, t.ticks = nil, 0
	if len(t.waiting) > 0 {
		t.holder, t.waiting[0] = t.waiting[0], nil
		t.waiting = t.waiting[1:]
		t.holder.wakeup <- struct{}{}
	}
}

// takeTurns waits for the turn on each entry. It is entered and left with the engine's lock held.
func (c *call) takeTurns(ctx context.Context, entries []*entry) error {
	if len(entries) > 1 {
		// All calls take turns in one order, so that none waits for another that waits for it.
		entries = slices.SortedFunc(slices.Values(entries), func(a, b *entry) int { return a.key.Compare(b.key) })
	}
	for _, n := range entries {
		switch n.turn.holder {
		case c:
			continue
		case nil:
			n.turn.holder = c
		default:
			if err := c.queueFor(ctx, &n.turn); err != nil {
				return err
			}
		}
		c.turns = append(c.turns, n)
	}
	if err := c.awaitQueue(ctx); err != nil {
		return err
	}
	for _, n := range c.turns {
		if n.turn.holder == c {
			n.turn.ticks = 0
		}
	}
	return nil
}

func (c *call) queueFor(ctx context.Context, t *turn) error {
	t.waiting = append(t.waiting, c)
	if t.timer == nil {
		e := c.engine
		t.timer = time.AfterFunc(turnTick, func() { e.tickTurn(t) })
	}
	return c.sleep(ctx, &t.waiting)
}

// sleep unlocks the engine until the call is taken off a list and woken. If ctx
// ends first, the call takes itself off the list.
func (c *call) sleep(ctx context.Context, list *[]*call) error {
	c.engine.mu.Unlock()
	select {
	case <-c.wakeup:
		c.engine.mu.Lock()
		return nil
	case <-ctx.Done():
	}
	c.engine.mu.Lock()
	at := slices.Index(*list, c)
	if at < 0 {
		<-c.wakeup // it was woken at the same moment, and has what it waited for
		return nil
	}
	*list = slices.Delete(*list, at, at+1)
	return ctx.Err()
}

func (e *Engine) tickTurn(t *turn) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(t.waiting) == 0 {
		t.timer = nil
		return
	}
	if !t.holder.throttled {
		t.ticks++
	}
	if t.ticks > t.holder.allowance {
		t.holder.overran()
		t.pass()
	}
	t.timer.Reset(turnTick)
}

func (c *call) overran() { c.allowance = min(2*c.allowance, maxAllowance) }

// yieldTurns gives up the turns that the call still has. It runs under the engine's lock.
func (c *call) yieldTurns() {
	for _, n := range c.turns {
		if n.turn.holder == c {
			n.turn.pass()
		}
	}
	c.turns = c.turns[:0]
}

// yield gives up all that other calls may be waiting for: the turns, and the call's share in a lock.
func (c *call) yield() {
	c.yieldTurns()
	c.leaveLock()
}
