package engine

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// state is a document as it was read, or as a unit would leave it.
type state struct {
	// doc is nil for a missing document. It is never modified.
	doc bson.Raw
	// writer is the unit that writes this state, or nil if it was read.
	writer *unit
	// previous is the state that writer replaces, until writer has ended.
	previous *state
	// replacer is the latest unit of this process that started from this state and changes it.
	replacer *unit
	// trueAfter is a time on the engine's clock after which the state is known to
	// have been stored and durable. It is zero if that is not known.
	trueAfter uint64
	// arrived is a time by which the state had been stored. It is zero for one that is pending or assumed.
	arrived uint64
}

// entry is what the engine knows of one document. It exists only while a call or
// a unit uses it, so nothing is cached from one quiet moment to the next.
type entry struct {
	key   store.Key
	users int

	// stored is the newest state that was read or committed, and learned is when. It is nil before the first read.
	stored  *state
	learned uint64
	// pending is the newest state that a unit has yet to commit, or nil.
	pending *state
	// locked means that a round has locked the document in the database, and is waiting for its calls.
	locked bool

	turn turn
}

// current returns the state that the next call starts from, or nil if none is known.
func (n *entry) current() *state {
	if n.pending != nil {
		return n.pending
	}
	return n.stored
}

// holds reports whether the document is still in a state that a call started from.
func (n *entry) holds(s *state) bool {
	now := n.current()
	return now == s || now == nil || bytes.Equal(now.doc, s.doc)
}

// retain returns the entry of a key, which must be released. Like all in this file, it runs under the engine's lock.
func (e *Engine) retain(key store.Key) *entry {
	n := e.entries[key]
	if n == nil {
		n = &entry{key: key}
		e.entries[key] = n
	}
	n.users++
	return n
}

func (e *Engine) release(n *entry) {
	if n.users--; n.users == 0 {
		delete(e.entries, n.key)
	}
}

// learn takes in a document from a read that began at the given time. Documents
// have no order of their own, so the read counts only if nothing was learned
// while it was under way. Otherwise a slow read could replace a newer state.
func (e *Engine) learn(n *entry, doc bson.Raw, began uint64) {
	if n.stored == nil || began > n.learned && !bytes.Equal(n.stored.doc, doc) {
		n.learned = e.tick()
		n.stored = &state{doc: doc, arrived: n.learned}
	}
}

// learnDurable is learn for a read outside any transaction.
func (e *Engine) learnDurable(n *entry, doc bson.Raw, began uint64) {
	// A lock has seen the newest state, and a durable read may lag behind that.
	if !n.locked || n.stored == nil {
		e.learn(n, doc, began)
	}
	if bytes.Equal(n.stored.doc, doc) {
		n.stored.trueAfter = max(n.stored.trueAfter, began)
	}
}
