package store

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

const (
	// MaxDocument leaves a command room around a document, under MongoDB's 16 MiB.
	MaxDocument = 15 << 20
	// MaxCallBytes bounds what one call writes, and also the tracked documents that it reads.
	MaxCallBytes = 64 << 20
	// MaxCompared bounds a document that a write may be made conditional on, since the command carries it twice.
	MaxCompared = 1 << 20

	// MarkersCollection holds the markers that [Mark] writes, in each database.
	MarkersCollection = "oncebox_markers"
)

// Verb is a kind of write.
type Verb int

// The verbs, in the order in which the writes of one call to one collection are applied.
const (
	VerbInsert Verb = iota
	VerbUpdate
	VerbDelete
	VerbMark
)

// Write changes exactly one document. If it cannot, the transaction fails with
// [ErrMismatch] or a [*WriteError].
type Write struct {
	Verb      Verb
	Namespace Namespace
	// Doc is the document to insert or to store, or update operators if Filter is set.
	Doc bson.Raw
	// Filter selects the document by a condition of the caller's. Otherwise Before is the document to change.
	Filter, Before bson.Raw
	// Compare makes the write match only if the stored document still equals Before.
	Compare bool
}

// Insert adds a document, which must have an _id.
func Insert(namespace Namespace, doc bson.Raw) Write {
	return Write{Verb: VerbInsert, Namespace: namespace, Doc: doc}
}

// Update applies update operators to the document that filter must match.
func Update(namespace Namespace, filter, operators bson.Raw) Write {
	return Write{Verb: VerbUpdate, Namespace: namespace, Filter: filter, Doc: operators}
}

// Delete removes the document that filter must match.
func Delete(namespace Namespace, filter bson.Raw) Write {
	return Write{Verb: VerbDelete, Namespace: namespace, Filter: filter}
}

// Change takes a document from one state to another. A nil state is a missing document.
func Change(namespace Namespace, before, after bson.Raw) Write {
	write := Write{Verb: VerbUpdate, Namespace: namespace, Before: before, Doc: after}
	if before == nil {
		write.Verb = VerbInsert
	} else if after == nil {
		write.Verb = VerbDelete
	}
	return write
}

// Mark changes a marker, and creates it if need be. Two transactions that mark
// the same one conflict, which is its only purpose.
func Mark(database string, marker uint32) Write {
	return Write{Verb: VerbMark, Namespace: NamespaceOf(database, MarkersCollection), Filter: document.New(0).Int("_id", int64(marker)).Done()}
}

// Size is about how many bytes the write sends, at most.
func (w Write) Size() int {
	if w.Compare {
		return len(w.Doc) + len(w.Before)
	}
	return len(w.Doc) + len(w.Filter)
}
