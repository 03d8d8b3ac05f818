package engine

import (
	"context"
	"slices"
)

// maxGroupBytes keeps a transaction well within what the server's cache holds.
const maxGroupBytes = 8 << 20

// queue is the units that have not been put in a group yet, oldest first.
type queue struct {
	units []*unit
	lanes lanes[*group]
	// groups numbers the groups that have been formed.
	groups uint64
	// retrying bounds the transactions of groups that have left their lanes.
	retrying chan struct{}
}

func (q *queue) length() int { return len(q.units) }

func (q *queue) add(u *unit) {
	q.units = append(q.units, u)
	// A follower is taken with its leader, or when that ends.
	if len(u.leaders) == 0 {
		q.lanes.wake()
	}
}

// take removes the oldest units that can share a transaction. Those that use a
// locked document are left for the round that has the lock.
func (q *queue) take() (units []*unit) {
	q.groups++
	bytes := 0
	q.units = slices.DeleteFunc(q.units, func(u *unit) bool {
		switch {
		case !u.pending():
			return true
		case len(units) > 0 && (len(units) == maxBatch || bytes+u.size > maxGroupBytes), u.usesLocked(),
			slices.ContainsFunc(u.leaders, func(leader *unit) bool { return leader.pending() && leader.group != q.groups }):
			return false
		}
		u.group, bytes, units = q.groups, bytes+u.size, append(units, u)
		return true
	})
	return units
}

func (u *unit) usesLocked() bool {
	return slices.ContainsFunc(u.accesses, func(a access) bool { return a.entry.locked })
}

func (e *Engine) nextGroup() (*group, bool) {
	units := e.queue.take()
	return &group{units: units}, len(units) > 0
}

// sendFirst makes a group's first attempt. One that fails leaves its lane, so that others go on.
func (e *Engine) sendFirst(ctx context.Context, g *group) {
	if err := e.send(ctx, g); err != nil {
		e.retry(g, err)
	}
}
