package engine

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// maxBatch is where a read takes no further call's keys, and a group no further unit.
const maxBatch = 1000

// reader reads for many calls in one command. The command is sent only after
// all its calls have asked, so each sees what was acknowledged before it asked.
type reader struct {
	fetch func(context.Context, []store.Key) (store.Documents, error)

	mu      sync.Mutex
	batches []*readBatch
	calls   int
	lanes   lanes[*readBatch]
}

// readBatch is one command and, once done is closed, its result.
type readBatch struct {
	keys []store.Key
	// calls counts those that are still waiting, and sent says that the batch has
	// left the queue. Both are guarded by the reader's lock.
	calls int
	sent  bool
	// alone means that no further call may join.
	alone bool

	done chan struct{}
	docs store.Documents
	err  error
}

func newReader(tasks *store.Tasks, fetch func(context.Context, []store.Key) (store.Documents, error)) *reader {
	r := &reader{fetch: fetch}
	r.lanes = lanes[*readBatch]{mu: &r.mu, tasks: tasks, waiting: func() int { return r.calls }, take: r.take, send: r.send}
	return r
}

// read returns a document, or nil, for each key.
func (r *reader) read(ctx context.Context, keys []store.Key) ([]bson.Raw, error) {
	if err := ctx.Err(); err != nil || len(keys) == 0 {
		return nil, err
	}
	for alone := false; ; alone = true {
		batch := r.join(keys, alone)
		if err := await(ctx, batch.done); err != nil {
			r.leave(batch)
			return nil, err
		}
		// The server may have refused the command for another call's keys.
		if batch.err == nil || len(batch.keys) == len(keys) || errors.Is(batch.err, store.ErrUnavailable) {
			return inOrder(batch.docs, keys), batch.err
		}
	}
}

func inOrder(docs store.Documents, keys []store.Key) []bson.Raw {
	ordered := make([]bson.Raw, len(keys))
	for i, key := range keys {
		ordered[i] = docs[key]
	}
	return ordered
}

func (r *reader) join(keys []store.Key, alone bool) *readBatch {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := len(r.batches) - 1; alone || last < 0 || r.batches[last].alone || len(r.batches[last].keys) >= maxBatch {
		r.batches = append(r.batches, &readBatch{alone: alone, done: make(chan struct{})})
	}
	batch := r.batches[len(r.batches)-1]
	batch.keys = append(batch.keys, keys...)
	batch.calls++
	r.calls++
	r.lanes.wake()
	return batch
}

func (r *reader) leave(batch *readBatch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if batch.calls--; !batch.sent {
		r.calls--
		r.batches = slices.DeleteFunc(r.batches, func(b *readBatch) bool { return b.calls == 0 })
	}
}

func (r *reader) take() (*readBatch, bool) {
	batch := r.batches[0]
	r.batches = slices.Delete(r.batches, 0, 1)
	r.calls -= batch.calls
	batch.sent = true
	return batch, true
}

func (r *reader) send(ctx context.Context, batch *readBatch) {
	defer close(batch.done)
	keys := distinct(batch.keys)
	batch.err = store.Persist(ctx, func() (err error) {
		// Giving up stops the retries but not a command in flight, which would cost its connection.
		r.mu.Lock()
		wanted := batch.calls > 0
		r.mu.Unlock()
		if wanted {
			batch.docs, err = r.fetch(ctx, keys)
		}
		return err
	})
}

// distinct sorts keys in place and drops the repeats.
func distinct(keys []store.Key) []store.Key {
	slices.SortFunc(keys, store.Key.Compare)
	return slices.Compact(keys)
}

// readSnapshot reads in a transaction that writes nothing. Its commit shows that
// the documents were true together, are durable, and came from the real primary.
func (e *Engine) readSnapshot(ctx context.Context, keys []store.Key) (store.Documents, error) {
	tx, err := e.store.Begin(ctx, keys)
	if err != nil {
		return nil, err
	}
	docs, err := tx.Read(ctx, keys)
	if err != nil {
		tx.Abort(ctx, err)
		return nil, err
	}
	if err := tx.Commit(ctx); err != nil {
		return nil, store.Because(store.ErrTemporary, err) // nothing is in doubt after a read
	}
	return docs, nil
}

// Read returns durable documents, or nil for the missing. Around a failover they may be old.
func (e *Engine) Read(ctx context.Context, keys ...store.Key) ([]bson.Raw, error) {
	return e.reads.read(ctx, keys)
}

// Snapshot is a linearizable [Engine.Read]. It costs about as much as a write.
func (e *Engine) Snapshot(ctx context.Context, keys ...store.Key) ([]bson.Raw, error) {
	return e.snapshots.read(ctx, keys)
}
