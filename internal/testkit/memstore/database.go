// Package memstore is a [store.Store] in memory, for the engine's simulation.
//
// It models what the engine relies on: snapshot isolation in which the first
// writer of a document wins, commits that are visible before they are durable,
// and elections that undo those. The contract test holds it to the same
// behaviour as MongoDB. Filters may only compare top-level fields for equality.
package memstore

import (
	"errors"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// ErrValidation is the refusal of a document by [Rules.Validator].
var ErrValidation = errors.New("the document failed validation")

// Rules are what the database checks in one collection.
type Rules struct {
	// Unique names a top-level field with a sparse unique index.
	Unique    string
	Validator func(bson.Raw) bool
}

// Database is the state that all stores share, as processes share a server.
type Database struct {
	rules map[store.Namespace]Rules

	mu       sync.Mutex
	versions map[store.Key][]version
	// committed numbers the latest commit, and durable the latest that no election can undo.
	committed, durable int
	// term counts elections, and survived has the latest commit that outlived each.
	term     int
	survived []int
	holders  map[store.Key]*transaction
}

type version struct {
	commit int
	doc    bson.Raw
}

// NewDatabase returns an empty database.
func NewDatabase(rules map[store.Namespace]Rules) *Database {
	return &Database{rules: rules, versions: map[store.Key][]version{}, holders: map[store.Key]*transaction{}}
}

// Failover ends every open transaction, and undoes the commits that are not durable yet.
func (d *Database) Failover() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, versions := range d.versions {
		d.versions[key] = slices.DeleteFunc(versions, func(v version) bool { return v.commit > d.durable })
	}
	d.term, d.survived = d.term+1, append(d.survived, d.durable)
	clear(d.holders)
}

// at returns a document as of a commit. Like the rest, it runs under the database's lock.
func (d *Database) at(key store.Key, commit int) bson.Raw {
	for _, v := range slices.Backward(d.versions[key]) {
		if v.commit <= commit {
			return v.doc
		}
	}
	return nil
}

func (d *Database) changedSince(key store.Key, commit int) bool {
	versions := d.versions[key]
	return len(versions) > 0 && versions[len(versions)-1].commit > commit
}

// scan returns the documents of a collection that get finds, in the order of their keys.
func (d *Database) scan(namespace store.Namespace, also []store.Key, get func(store.Key) bson.Raw) (docs []bson.Raw) {
	keys := slices.Clone(also)
	for key := range d.versions {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, store.Key.Compare)
	for _, key := range slices.Compact(keys) {
		if doc := get(key); doc != nil && key.Namespace == namespace {
			docs = append(docs, doc)
		}
	}
	return docs
}
