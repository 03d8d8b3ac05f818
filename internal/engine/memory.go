package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/store"
)

const (
	// memoryLimit bounds the bytes of the documents that calls have reserved and
	// units have queued. The heap holds a few copies of each: raw, decoded and changed.
	memoryLimit = 16 << 20
	// smallCall reserves nothing and never waits. The limit on concurrent calls bounds such calls.
	smallCall = 1 << 10
	// largeCall is the most that a call reserves, so that it need not wait for all others to end.
	largeCall = memoryLimit / 2
	// crowdWeight multiplies what a call reserves if others use its document. They
	// change it one at a time, so letting in more would only fill the heap with copies.
	crowdWeight = 4
	// littleMemory is too little to wait for.
	littleMemory = memoryLimit / 32
	// assumedSize stands for the documents of a collection until one has been read.
	assumedSize = 256 << 10
	// memoryStall is how long calls wait while nothing is freed before one goes
	// over the limit. Those that hold the memory may be waiting for it in a nested call.
	memoryStall = 100 * time.Millisecond
)

// memory makes calls wait before they read or decode more than the engine should hold.
type memory struct {
	reserved, queued int
	// waiting has the calls that want to reserve more, the most deserving first.
	waiting []*call
	// throttled has the calls that hold their turns and wait for the queue to drain.
	throttled []*call
	// freed says whether any reservation was given back since the stall timer was set.
	freed bool
	stall *time.Timer
	// sizes is about the size of the largest document read of late from each collection.
	sizes map[store.Namespace]int
}

// estimate is how many bytes an entry's document takes, or probably takes.
func (m *memory) estimate(n *entry) int {
	if s := n.current(); s != nil {
		return len(s.doc)
	}
	return m.usualSize(n.key.Namespace)
}

func (m *memory) usualSize(namespace store.Namespace) int {
	if size, known := m.sizes[namespace]; known {
		return size
	}
	return assumedSize
}

// noteSize lets the estimate fall only slowly, so that one small or missing document does not let a crowd of large ones in.
func (m *memory) noteSize(namespace store.Namespace, size int) {
	m.sizes[namespace] = max(size, m.sizes[namespace]*7/8)
}

// fits gives nested calls room of their own, since their makers may hold all the rest.
func (m *memory) fits(c *call) bool {
	limit := memoryLimit
	if c.Nested {
		limit += largeCall
	}
	return m.reserved+m.queued-c.reserved+c.wants <= limit
}

// reserve brings the call's reservation up to date with the sizes of some of its
// documents, and waits if there is no room. It is entered and left with the engine's lock held.
func (c *call) reserve(ctx context.Context, uses []*use) error {
	shared := false
	for _, u := range uses {
		size := c.engine.memory.estimate(u.entry)
		c.bytes, u.size = c.bytes+size-u.size, size
		shared = shared || u.entry.users > 1
	}
	return c.reserveBytes(ctx, c.bytes, shared)
}

func (c *call) reserveBytes(ctx context.Context, bytes int, shared bool) error {
	e, m := c.engine, &c.engine.memory
	if c.wants = min(bytes, largeCall); c.wants <= smallCall {
		c.wants = 0
	} else if shared {
		c.wants = min(crowdWeight*bytes, largeCall)
	}
	// A call that others are waiting for must not wait for them in turn.
	urgent := len(c.turns) > 0 || c.round != nil
	if c.wants <= c.reserved || urgent || len(m.waiting) == 0 && m.fits(c) {
		e.grant(c)
		return nil
	}
	// Calls that are under way go first, so that they finish and give their memory
	// back. A crowd on one large document goes last, so that it delays no other.
	switch {
	case c.Nested:
		c.rank = -1
	case c.reserved > 0:
		c.rank = 0
	case !shared:
		c.rank = 1
	default:
		c.rank = 2
	}
	at, _ := slices.BinarySearchFunc(m.waiting, c, func(a, b *call) int {
		return cmp.Or(cmp.Compare(a.rank, b.rank), cmp.Compare(a.began, b.began))
	})
	m.waiting = slices.Insert(m.waiting, at, c)
	if m.stall == nil {
		m.freed, m.stall = false, time.AfterFunc(memoryStall, e.checkStall)
	}
	e.admit()
	return c.sleep(ctx, &m.waiting)
}

// grant gives a call the reservation that it wants.
func (e *Engine) grant(c *call) {
	freed := c.wants < c.reserved
	e.memory.reserved += c.wants - c.reserved
	if c.reserved = c.wants; freed {
		e.memory.freed = true
		e.admit()
	}
}

// dequeued is told the size of units that have ended.
func (e *Engine) dequeued(bytes int) {
	m := &e.memory
	m.queued -= bytes
	e.admit()
	if m.queued < memoryLimit {
		for _, c := range m.throttled {
			c.wakeup <- struct{}{}
		}
		m.throttled = nil
	}
}

func (e *Engine) admit() {
	for m := &e.memory; len(m.waiting) > 0 && (m.fits(m.waiting[0]) || m.deadlocked()); {
		e.admitFirst()
	}
}

// deadlocked reports whether nearly all the memory is held by calls that are waiting for more.
func (m *memory) deadlocked() bool {
	held := 0
	for _, c := range m.waiting {
		if c.rank > 0 {
			break
		}
		held += c.reserved
	}
	return held > 0 && m.reserved+m.queued-held < littleMemory
}

func (e *Engine) admitFirst() {
	m := &e.memory
	c := m.waiting[0]
	m.waiting[0], m.waiting = nil, m.waiting[1:]
	e.grant(c)
	c.wakeup <- struct{}{}
}

func (e *Engine) checkStall() {
	e.mu.Lock()
	defer e.mu.Unlock()
	m := &e.memory
	if len(m.waiting) == 0 {
		m.stall = nil
		return
	}
	// Queued units end by themselves, so while they hold the memory it is no deadlock.
	if !m.freed && m.queued < littleMemory {
		e.admitFirst()
	}
	m.freed = false
	m.stall.Reset(memoryStall)
}

// awaitQueue waits while the queue is full. A reservation covers what a call reads,
// but not a document or a reply that it makes large. The wait does not count against its turn.
func (c *call) awaitQueue(ctx context.Context) (err error) {
	for m := &c.engine.memory; err == nil && m.queued >= memoryLimit; {
		m.throttled, c.throttled = append(m.throttled, c), true
		err = c.sleep(ctx, &m.throttled)
		c.throttled = false
	}
	return err
}
