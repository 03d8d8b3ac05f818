// Package lookup reads entries and records for many calls in one command.
//
// A command is sent only after all its calls have asked, so each sees every
// write acknowledged before it asked. Entries are read before records: a call
// that sees its twin's write then sees its twin's record too.
package lookup

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/lanes"
)

const (
	// maxKeys is where a command takes no further call.
	maxKeys = 1000
	// storm is the run of duplicates after which the inbox is read first, alone.
	storm = 128
)

// Query is what one call wants. Either part may be empty.
type Query struct {
	Entries []string
	Record  string
	// Certain asks for a linearizable read, which costs as much as a write. A
	// plain one returns only durable data, but around a failover it may be old.
	Certain bool
}

// Found is the answer to a query.
type Found struct {
	// Entries has a state for each id asked for, in order.
	Entries []*commit.State
	Record  bson.Raw
}

// Reader reads one collection and its inbox.
type Reader struct {
	engine         *commit.Engine
	collection     string
	plain, certain line
	// duplicates counts up with each record found, and falls quickly with each that is not.
	duplicates atomic.Int32
}

// New returns an idle reader, whose work ends with the engine's.
func New(engine *commit.Engine, collection string) *Reader {
	return &Reader{engine: engine, collection: collection, plain: line{concern: "majority"}, certain: line{concern: "linearizable"}}
}

// line queues the reads of one kind.
type line struct {
	concern string
	mu      sync.Mutex
	waiting []*batch
	lanes   lanes.Count
	joined  uint64
}

func (l *line) calls() (n int) {
	for _, b := range l.waiting {
		n += b.wanted
	}
	return n
}

// batch is one command and, once done is closed, its result.
type batch struct {
	entryIDs, recordIDs []string
	// wanted counts the calls still waiting, under the line's lock.
	wanted int
	cancel context.CancelFunc

	done             chan struct{}
	entries, records map[string]bson.Raw
	err              error
}

// Read answers a query. If it finds the record, it may leave out the entries.
func (r *Reader) Read(ctx context.Context, query Query) (found Found, err error) {
	if query.Certain || query.Record == "" || len(query.Entries) == 0 {
		return r.read(ctx, query)
	}
	// In a storm of redeliveries nearly every call is a duplicate, and has no use for its entry.
	if r.duplicates.Load() >= storm {
		found, err = r.read(ctx, Query{Record: query.Record})
	}
	if err == nil && found.Record == nil {
		found, err = r.read(ctx, query)
	}
	if count := r.duplicates.Load(); found.Record != nil && count < 2*storm {
		r.duplicates.Add(1)
	} else if found.Record == nil && count > 0 {
		r.duplicates.Store(count / 2)
	}
	return found, err
}

func (r *Reader) read(ctx context.Context, query Query) (Found, error) {
	if err := ctx.Err(); err != nil || len(query.Entries) == 0 && query.Record == "" {
		return Found{}, err
	}
	l := &r.plain
	if query.Certain {
		l = &r.certain
	}
	b := r.join(l, query)
	select {
	case <-b.done:
	case <-ctx.Done():
		l.leave(b)
		return Found{}, ctx.Err()
	}
	if b.err != nil {
		return Found{}, b.err
	}
	found := Found{Entries: make([]*commit.State, len(query.Entries)), Record: b.records[query.Record]}
	for i, id := range query.Entries {
		found.Entries[i] = commit.ReadState(id, b.entries[id])
	}
	return found, nil
}

func (r *Reader) join(l *line, query Query) *batch {
	l.mu.Lock()
	defer l.mu.Unlock()
	var b *batch
	if len(l.waiting) > 0 {
		b = l.waiting[len(l.waiting)-1]
	}
	if b == nil || len(b.entryIDs)+len(b.recordIDs) >= maxKeys {
		b = &batch{done: make(chan struct{})}
		l.waiting = append(l.waiting, b)
	}
	l.joined++
	if b.wanted++; l.lanes.Open(l.calls()) {
		r.engine.Go(func(ctx context.Context) { r.lane(ctx, l) })
	}
	b.entryIDs = append(b.entryIDs, query.Entries...)
	if query.Record != "" {
		b.recordIDs = append(b.recordIDs, query.Record)
	}
	return b
}

// leave stops a batch that nobody waits for any more.
func (l *line) leave(b *batch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if b.wanted--; b.wanted > 0 {
		return
	}
	if b.cancel != nil {
		b.cancel()
	}
	l.waiting = slices.DeleteFunc(l.waiting, func(waiting *batch) bool { return waiting == b })
}

func (r *Reader) lane(life context.Context, l *line) {
	lanes.GrowStack()
	for {
		l.mu.Lock()
		waiting := l.calls()
		l.mu.Unlock()
		if l == &r.plain && waiting > 0 && waiting < lanes.Enough {
			r.engine.AwaitWrites() // so that a few calls share one command
		}
		// Callers that are ready to run get to join this batch. Nobody waits if there are none.
		for joined := uint64(0); ; {
			runtime.Gosched()
			if l.mu.Lock(); joined == l.joined || len(l.waiting) != 1 {
				break
			}
			joined = l.joined
			l.mu.Unlock()
		}
		if !l.lanes.Wanted(l.calls()) {
			l.lanes.Close()
			l.mu.Unlock()
			return
		}
		b := l.waiting[0]
		l.waiting = slices.Delete(l.waiting, 0, 1)
		l.lanes.Depart()
		// Giving up stops the retries but not a command in flight, which would cost its connection.
		wanted, cancel := context.WithCancel(life)
		b.cancel = cancel
		l.mu.Unlock()

		command := r.command(b, l.concern)
		if l == &r.certain {
			r.engine.Go(func(ctx context.Context) { r.hasten(ctx, b.done) })
		}
		b.err = commit.Persist(life, func(ctx context.Context) error {
			if wanted.Err() != nil {
				return nil
			}
			return r.fetch(life, ctx, command, b)
		})
		if b.err == nil {
			b.err = wanted.Err()
		}
		cancel()
		close(b.done)
	}
}
