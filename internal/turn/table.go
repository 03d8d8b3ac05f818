// Package turn lets the calls to one entry in a process take turns, each
// starting from the state that the one before left, committed or not.
//
// Turns only spare conflicts. Correctness rests on VERSION and on the commit
// engine failing whatever was built on a job that failed, so a turn can be
// taken away at any time. An entry is remembered only while a call holds it.
package turn

import (
	"sync"
	"time"

	"github.com/oncebox/oncebox/internal/commit"
)

// Table is the entries that calls are working on. The zero value is ready.
type Table struct {
	mu      sync.Mutex
	entries map[string]*entry
	// clock orders reads against what the table learns meanwhile.
	clock uint64
}

type entry struct {
	id    string
	holds int

	// known is the newest committed state seen, and learned is when.
	known   *node
	learned uint64
	// tip is the newest state submitted, while it may still be pending.
	tip     *node
	trimmed int

	holder  *Hold
	ticks   int
	waiting []*Hold
	timer   *time.Timer
}

// node is a state and its neighbours in this process's line of writes.
type node struct {
	*commit.State
	previous *node
	// next is the latest job that replaces this state.
	next *commit.Job
}

// rank orders states, a missing entry first.
func (n *node) rank() int64 {
	if n.Doc == nil {
		return -1
	}
	return n.Version
}

// current returns the state that the next call starts from.
func (t *Table) current(e *entry) *node {
	for e.tip != nil && e.tip.Job.Failed() {
		e.tip = e.tip.previous
	}
	if e.tip != nil && !e.tip.Job.Pending() {
		// It may have failed since the loop looked.
		if e.tip.Job.Failed() {
			return t.current(e)
		}
		t.learn(e, e.tip)
		e.tip = nil
	}
	if e.tip == nil || e.known.rank() > e.tip.rank() {
		return e.known
	}
	return e.tip
}

// learn takes in a state that this process committed.
func (t *Table) learn(e *entry, committed *node) {
	committed.previous = nil
	if committed.Job != nil && committed.rank() >= e.known.rank() {
		t.clock++
		e.known, e.learned = committed, t.clock
	}
}

// observe takes in a state from a read that began at the given time. An older
// version counts only if the read is newer: the entry was restored or removed.
func (t *Table) observe(e *entry, state *commit.State, began uint64) {
	read := &node{State: state}
	if e.known != nil {
		t.current(e)
		if read.rank() <= e.known.rank() && began < e.learned {
			return
		}
		if read.Same(e.known.State) {
			read.next = e.known.next
			if string(read.Doc) == string(e.known.Doc) {
				return
			}
		}
	}
	t.clock++
	e.known, e.learned = read, t.clock
}
