package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/oncebox/oncebox/internal/store"
)

const (
	// maxRetrying bounds the open transactions of groups that have failed.
	maxRetrying = 8
	// patientConflicts is how many conflicts a group waits out before it takes the
	// document for held. The transaction of a healthy rival has ended by then.
	patientConflicts = 3
)

// retry sees a group through to the end of each of its units, while the lanes go
// on. err is why its last attempt failed, or nil if it has had none.
//
// There is one policy. The next attempt reads everything first and drops the
// stale units. If that explains nothing, the group pauses and is halved until
// the cause is alone. A document that is lost repeatedly is locked first (lock.go).
func (e *Engine) retry(g *group, err error) {
	e.tasks.Go(func(ctx context.Context) {
		for _, leader := range e.outsideLeaders(g) {
			<-leader.done
		}
		for err == nil || e.react(ctx, g, err) {
			e.queue.retrying <- struct{}{}
			err = e.send(ctx, g)
			if <-e.queue.retrying; err == nil {
				return
			}
		}
	})
}

// react acts on a group's error, and reports whether the group should be sent again as it is.
func (e *Engine) react(ctx context.Context, g *group, err error) bool {
	e.observer.Retry("group")
	verified := g.suspect
	g.suspect = true
	switch {
	case errors.Is(err, store.ErrWriteConflict):
		return e.reactToConflict(ctx, g, err)
	case errors.Is(err, store.ErrTemporary):
		if g.outage.Wait(ctx, store.OutageLimit) {
			return true
		}
		e.failNow(store.Because(store.ErrUnavailable, err), g.units...)
	case !verified:
		return true
	default:
		// A unique value may be held by an earlier unit that has yet to fail, so only a unit alone is blamed.
		var culprit *unit
		if refused, named := errors.AsType[*refusedError](err); named {
			culprit, err = refused.owner, refused.err
		}
		switch {
		case len(g.units) > 1:
			e.divide(g, culprit)
		case errors.Is(err, store.ErrUnique) && e.reverseUpdates(g):
			return true
		default:
			e.failNow(err, g.units...)
		}
	}
	return false
}

// reverseUpdates reports whether a lone unit has another order to try. A unique value
// may pass between two of its documents, and the one that gives it up must go first.
func (e *Engine) reverseUpdates(g *group) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	updates := map[store.Namespace]int{}
	for _, a := range g.units[0].accesses {
		if a.before.doc != nil && a.after != nil && !g.reversed {
			if updates[a.entry.key.Namespace]++; updates[a.entry.key.Namespace] > 1 {
				slices.Reverse(g.units[0].accesses)
				g.reversed = true
				return true
			}
		}
	}
	return false
}

func (e *Engine) reactToConflict(ctx context.Context, g *group, err error) bool {
	if held, found := errors.AsType[*heldError](err); found {
		// The unit waits outside the queue, so that it holds up none of its other documents.
		e.mu.Lock()
		defer e.mu.Unlock()
		for _, key := range held.keys {
			e.locks.noteHeld(key)
		}
		e.fail(errBlocked, g.units...)
		return false
	}
	if g.conflicts++; g.conflicts > patientConflicts {
		if len(g.units) > 1 {
			e.divide(g, nil)
			return false
		}
		g.probing = true
	}
	if g.contention.Wait(ctx, store.ContentionLimit) {
		return true
	}
	e.failNow(store.Because(ErrConflict, err), g.units...)
	return false
}

func (e *Engine) failNow(err error, units ...*unit) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.fail(err, units...)
}

// divide splits a group around a culprit, or else in half, and retries each part.
// Where it can, it parts only units that do not follow each other, so that no part waits for another.
func (e *Engine) divide(g *group, culprit *unit) {
	families := e.families(g.units)
	var parts [][]*unit
	switch at := slices.IndexFunc(families, func(family []*unit) bool { return slices.Contains(family, culprit) }); {
	case len(families) > 1 && at >= 0:
		parts = [][]*unit{families[at], slices.Concat(slices.Concat(families[:at], families[at+1:])...)}
	case len(families) > 1:
		half := len(families) / 2
		parts = [][]*unit{slices.Concat(families[:half]...), slices.Concat(families[half:]...)}
	case at >= 0:
		i := slices.Index(g.units, culprit)
		parts = [][]*unit{g.units[:i], g.units[i : i+1], g.units[i+1:]}
	default:
		half := len(g.units) / 2
		parts = [][]*unit{g.units[:half], g.units[half:]}
	}
	for _, units := range parts {
		if len(units) > 0 {
			part := *g
			part.units = units
			e.retry(&part, nil)
		}
	}
}

// families sorts units, in order, into sets that are linked by following each other.
func (e *Engine) families(units []*unit) [][]*unit {
	e.mu.Lock()
	defer e.mu.Unlock()
	link := make(map[*unit]*unit, len(units))
	head := func(u *unit) *unit {
		for link[u] != u {
			u = link[u]
		}
		return u
	}
	for _, u := range units {
		link[u] = u
		for _, leader := range u.leaders {
			if link[leader] != nil {
				link[head(u)] = head(leader)
			}
		}
	}
	var families [][]*unit
	place := map[*unit]int{}
	for _, u := range units {
		i, known := place[head(u)]
		if !known {
			i, families = len(families), append(families, nil)
			place[head(u)] = i
		}
		families[i] = append(families[i], u)
	}
	return families
}

// outsideLeaders returns the pending units that the group's follow and that are not in it.
func (e *Engine) outsideLeaders(g *group) (outside []*unit) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.queue.groups++
	for _, u := range g.units {
		u.group = e.queue.groups
		for _, leader := range u.leaders {
			if leader.pending() && leader.group != u.group {
				outside = append(outside, leader)
			}
		}
	}
	return outside
}
