package engine

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// All in this file is entered and left with the engine's lock held.

func (c *call) use(key store.Key) *use {
	u := c.uses[key]
	if u == nil {
		u = &use{entry: c.engine.retain(key)}
		c.uses[key] = u
	}
	return u
}

func (c *call) useAll(keys []store.Key) []*use {
	uses := make([]*use, len(keys))
	for i, key := range keys {
		uses[i] = c.use(key)
	}
	return uses
}

// fetch makes sure that the engine knows a state of each document, and that the
// call has room for them. withRecord also looks in the inbox, in the same command.
func (c *call) fetch(ctx context.Context, uses []*use, withRecord bool) error {
	if err := c.reserve(ctx, uses); err != nil {
		return err
	}
	var unread []*use
	for _, u := range uses {
		if u.entry.current() == nil || c.NoRerun && withRecord || !u.fetched && !c.isBusy(u.entry) {
			unread = append(unread, u)
		}
		u.fetched = true
	}
	if len(unread) > 0 || withRecord {
		if _, err := c.readDurable(ctx, c.engine.reads, unread, withRecord); err != nil || c.outcome.Duplicate != nil {
			return err
		}
	}
	// The first reservation may have been a guess.
	return c.reserve(ctx, uses)
}

// isBusy reports whether a read of the document would be of no use, because the
// call will start from a newer state anyway. What is in memory may yet prove
// wrong, so only a call that can be rerun relies on it.
// Reading all the same loses nearly a tenth on a hot document.
func (c *call) isBusy(n *entry) bool {
	return !c.NoRerun && (n.pending != nil || c.engine.locks.contended(n.key))
}

// readDurable reads documents, and perhaps the record, and tells the engine what it found.
func (c *call) readDurable(ctx context.Context, from *reader, uses []*use, withRecord bool) (docs []bson.Raw, err error) {
	e, keys := c.engine, keysOf(uses)
	if withRecord = withRecord && c.Record != (store.Key{}); withRecord {
		keys = append(keys, c.Record)
	}
	began := e.tick()
	err = c.unlocked(func() error {
		docs, err = from.read(ctx, keys)
		return err
	})
	if err != nil {
		return nil, err
	}
	if withRecord {
		c.outcome.Duplicate = docs[len(uses)]
	}
	for i, u := range uses {
		e.learnDurable(u.entry, docs[i], began)
		e.memory.noteSize(u.entry.key.Namespace, len(docs[i]))
	}
	return docs, nil
}

// give returns the states that the attempt works from.
func (c *call) give(uses []*use) []bson.Raw {
	docs := make([]bson.Raw, len(uses))
	for i, u := range uses {
		c.adopt(u, u.next())
		docs[i] = u.state.doc
	}
	return docs
}

// next is the state that the attempt has, or would get.
func (u *use) next() *state {
	switch {
	case u.state != nil:
		return u.state
	case u.pinned != nil:
		return u.pinned
	}
	return u.entry.current()
}

// adopt adds a state to what the attempt has read, unless it has one of that document.
func (c *call) adopt(u *use, s *state) {
	if u.state == nil {
		u.state, c.read = s, append(c.read, u)
	}
}

// acquire waits for the turns of the documents and, if wanted, for a lock on those that are contended.
func (c *call) acquire(ctx context.Context, uses []*use, lock bool) error {
	if lock {
		if err := c.awaitLock(ctx, uses); err != nil {
			return err
		}
	}
	if slices.ContainsFunc(uses, func(u *use) bool { return u.entry.turn.holder != c && u.entry.turn.holder != nil }) {
		c.yieldTurns() // it will have to wait, and may do so only in order
	}
	return c.takeTurns(ctx, entriesOf(uses))
}

func keysOf(uses []*use) []store.Key {
	keys := make([]store.Key, len(uses), len(uses)+1)
	for i, u := range uses {
		keys[i] = u.entry.key
	}
	return keys
}

func entriesOf(uses []*use) []*entry {
	entries := make([]*entry, len(uses))
	for i, u := range uses {
		entries[i] = u.entry
	}
	return entries
}
