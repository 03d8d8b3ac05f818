package engine

import (
	"bytes"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// A query must be no older than the documents that the attempt has read, as it is in
// a transaction's snapshot. Otherwise a call could see a customer's new count of
// orders and yet miss the new order. All in this file holds the engine's lock.

// search is a query whose answer a further matching document could change.
type search struct {
	*listing
	// last, unless it is zero, ends a full and sorted answer, which only a document before it changes.
	last store.Key
}

// missed reports whether a later answer to the query has a document that this one should have had.
func (s search) missed(later []store.Key) bool {
	if at := slices.Index(later, s.last); at >= 0 {
		later = later[:at]
	}
	return slices.ContainsFunc(later, func(key store.Key) bool { return s.rows[key] == nil })
}

// confirmSearches repeats the queries that may be too old, and returns errStale if one missed a document.
func (c *call) confirmSearches(ctx context.Context) error {
	for _, s := range c.searches {
		old, err := c.outdates(ctx, s)
		if err != nil {
			return err
		}
		if !old {
			continue
		}
		delete(c.queries, keyOfQuery(s.query))
		later, err := c.list(ctx, s.query)
		if err != nil {
			return err
		}
		if s.missed(later.order) {
			return errStale
		}
	}
	c.searches = nil
	return nil
}

// outdates reports whether the attempt has read a state that is newer than a query.
// It waits for the units behind such states which may add to the query's answer.
func (c *call) outdates(ctx context.Context, s search) (old bool, err error) {
	fields, seen := fieldsOf(s.query), map[*unit]bool{}
	var writers []*unit
	for _, u := range c.read {
		stored := u.state
		for ; stored.writer.pending(); stored = stored.previous {
			if !seen[stored.writer] && s.mayGainFrom(stored.writer, fields) {
				writers = append(writers, stored.writer)
			}
			seen[stored.writer] = true
		}
		row := s.rows[u.entry.key]
		old = old || stored.arrived > s.began && (row == nil || !bytes.Equal(row, stored.doc))
	}
	for _, writer := range writers {
		if err := c.awaitUnit(ctx, writer); err != nil {
			return false, err
		}
	}
	return old || len(writers) > 0, nil
}

// mayGainFrom reports whether a unit may make a document match that the query has not seen.
func (s search) mayGainFrom(u *unit, fields fieldSet) bool {
	return slices.ContainsFunc(u.accesses, func(a access) bool {
		key := a.entry.key
		return key.Namespace == s.query.Namespace && s.rows[key] == nil && a.after != nil && a.after.doc != nil &&
			(a.before.doc == nil || !bytes.Equal(fields.of(a.before.doc), fields.of(a.after.doc)))
	})
}

// compareSearches is confirmSearches for an attempt that has just got a transaction of its own. It runs without the engine's lock.
func (a *Attempt) compareSearches(ctx context.Context) error {
	for _, s := range a.searches {
		rows, err := a.tx.Find(ctx, s.query)
		if err != nil {
			return err
		}
		if s.missed(keysOfRows(s.query.Namespace, rows)) {
			clear(a.queries)
			return ErrRerun
		}
	}
	return nil
}

func keysOfRows(namespace store.Namespace, rows []bson.Raw) (keys []store.Key) {
	for _, row := range rows {
		keys = append(keys, store.StoredKey(namespace, row))
	}
	return keys
}
