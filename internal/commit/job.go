package commit

import (
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

const (
	// MaxDocument leaves a command room around a document, under MongoDB's 16 MiB.
	MaxDocument = 15 << 20
	// MaxJob bounds everything that one call writes.
	MaxJob = 64 << 20

	// VersionField guards an entity against lost updates.
	VersionField = "VERSION"
	// UpdatedField is set by every write of an entity.
	UpdatedField = "UPDATED"
)

// State is an entry as it was read, or as a job would leave it. It is never modified.
type State struct {
	ID string
	// Doc is nil for an entry that does not exist.
	Doc     bson.Raw
	Version int64
	// Job is what writes this state, or nil if it was read.
	Job *Job
}

// ReadState describes a stored entity, or a missing one if doc is nil.
func ReadState(id string, doc bson.Raw) *State {
	version, _ := document.Whole(document.Get(doc, VersionField))
	return &State{ID: id, Doc: doc, Version: version}
}

// Same reports whether two committed states of an entry are one.
func (s *State) Same(other *State) bool {
	return s.Version == other.Version && (s.Doc == nil) == (other.Doc == nil)
}

// Change takes an entry from one state to the next.
type Change struct{ Before, After *State }

type verb int

const (
	insert verb = iota
	update
	remove
)

// Write is a write outside the entity collection. Each is guarded: see [ErrGuard].
// A transaction runs its inserts, then its updates, then its deletes.
type Write struct {
	Collection string
	// Committed, if set, is called once the write is durable. It must not block.
	Committed func()

	verb        verb
	filter, doc bson.Raw
}

// Insert adds a document, which must have an _id.
func Insert(collection string, doc bson.Raw) Write {
	return Write{Collection: collection, verb: insert, doc: doc}
}

// Update applies update operators to the one document that filter must match.
func Update(collection string, filter, operators bson.Raw) Write {
	return Write{Collection: collection, verb: update, filter: filter, doc: operators}
}

// Delete removes the one document that filter must match.
func Delete(collection string, filter bson.Raw) Write {
	return Write{Collection: collection, verb: remove, filter: filter}
}

func (w Write) size() int { return len(w.filter) + len(w.doc) }

// Job is everything that one call writes.
type Job struct {
	Changes []Change
	Writes  []Write
	// Reads are states that the job rests on without changing them.
	Reads []*State

	size    int
	queued  time.Time
	done    chan struct{}
	settled atomic.Bool
	err     error

	// The rest is guarded by the queue's lock.
	after     []*Job
	followers []*Job
	group     uint64
	sending   bool
	abandoned bool
}

// Done is closed when the job has committed or failed.
func (j *Job) Done() <-chan struct{} { return j.done }

// Pending reports whether the job has yet to commit or fail. A nil job, that of a state that was read, is not.
func (j *Job) Pending() bool { return j != nil && !j.settled.Load() }

// Failed reports whether the job has ended without being known to have committed.
func (j *Job) Failed() bool { return j != nil && j.settled.Load() && j.err != nil }

// measure refuses a job that MongoDB would refuse, before it can sink a group.
func (j *Job) measure() error {
	for _, change := range j.Changes {
		if size := len(change.After.Doc); size > MaxDocument {
			return fmt.Errorf("%w: the entity takes %d bytes, and the limit is %d", ErrTooLarge, size, MaxDocument)
		}
		j.size += len(change.After.Doc)
	}
	for _, write := range j.Writes {
		if write.size() > MaxDocument {
			return fmt.Errorf("%w: a document for %s takes %d bytes, and the limit is %d", ErrTooLarge, write.Collection, write.size(), MaxDocument)
		}
		j.size += write.size()
	}
	if j.size > MaxJob {
		return fmt.Errorf("%w: the call writes %d bytes, and the limit is %d", ErrTooLarge, j.size, MaxJob)
	}
	return nil
}

func announce(writes []Write) {
	for _, write := range writes {
		if write.Committed != nil {
			write.Committed()
		}
	}
}
