package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// draft is a body's work, measured and ready to become a unit.
type draft struct {
	*Work
	// changes has the documents that really change.
	changes map[*use]bson.Raw
	size    int
}

// draft refuses work that MongoDB would refuse, before it can fail a group.
func (c *call) draft(work *Work) (*draft, error) {
	d := &draft{Work: work, changes: make(map[*use]bson.Raw, len(work.Changes))}
	for _, change := range work.Changes {
		u, doc := c.uses[change.Key], change.Doc
		if u.state.doc != nil && doc != nil {
			doc = document.Align(u.state.doc, doc)
		}
		if bytes.Equal(u.state.doc, doc) {
			continue
		}
		if err := d.add(change.Key.Namespace, len(doc)); err != nil {
			return nil, err
		}
		d.changes[u] = doc
	}
	for _, write := range work.Writes {
		if err := d.add(write.Namespace, write.Size()); err != nil {
			return nil, err
		}
	}
	return d, nil
}

func (d *draft) add(namespace store.Namespace, size int) error {
	if size > store.MaxDocument {
		_, collection := namespace.Split()
		return fmt.Errorf("%w: a document for %s takes %d bytes, and the limit is %d", store.ErrTooLarge, collection, size, store.MaxDocument)
	}
	if d.size += size; d.size > store.MaxCallBytes {
		return fmt.Errorf("%w: the call writes more than the limit of %d bytes", store.ErrTooLarge, store.MaxCallBytes)
	}
	return nil
}

// submit commits work in a group. After [ErrRerun] the call may still have its turns.
func (c *call) submit(ctx context.Context, work *Work) error {
	d, err := c.draft(work)
	if err != nil {
		return err
	}
	for _, u := range c.read {
		_, changed := d.changes[u]
		u.onlyRead = !changed
	}
	for {
		u, err := c.enqueueInTurn(ctx, d)
		if err == nil {
			err = c.engine.wait(ctx, u)
		}
		switch {
		case err == nil:
			c.outcome.Committed = true
			return nil
		case errors.Is(err, errStale) && c.NoRerun:
			return ErrConflict
		case errors.Is(err, errStale):
			c.noteLostAgain()
			return ErrRerun
		case !errors.Is(err, errBlocked):
			return err
		}
		// The work is still good if the transaction in its way ends without changing its documents.
		c.gaveWay = true
		c.engine.store.Blocked(c.contention.Waited())
		if again, err := c.pause(ctx, &c.contention, store.ContentionLimit, ErrConflict); !again {
			return err
		}
	}
}

// enqueueInTurn queues the work, unless a document has moved on in this process since the attempt read it.
func (c *call) enqueueInTurn(ctx context.Context, d *draft) (*unit, error) {
	e := c.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	// A run from a snapshot had no turns, so it has not lost a race if it finds that it must write.
	fromSnapshot := c.unpin()
	for {
		if err := cmp.Or(c.acquire(ctx, c.read, !c.NoRerun || c.gaveWay), ctx.Err()); err != nil {
			return nil, err
		}
		moved := c.moved()
		switch {
		case moved == nil && len(c.searches) > 0:
			if err := c.confirmSearches(ctx); err != nil {
				return nil, err
			}
			continue
		case moved == nil:
			defer c.yield()
			return c.enqueue(d), nil
		case !c.NoRerun, fromSnapshot, moved.writer.failed(), c.gaveWay && moved.replacer != nil && !moved.replacer.failed():
			return nil, ErrRerun
		case !moved.replacer.pending():
			return nil, errStale
		}
		// The race is lost only if the rival commits.
		c.yield()
		if err := c.awaitUnit(ctx, moved.replacer); err != nil {
			return nil, err
		}
	}
}

// moved returns a state that the attempt read and that is no longer current, or nil.
func (c *call) moved() *state {
	for _, u := range c.read {
		if !u.entry.holds(u.state) {
			return u.state
		}
	}
	return nil
}
