package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
)

// ErrOver means that an attempt was used after its body had returned.
var ErrOver = errors.New("the run is over")

// Attempt is what one run of a body reads through. It gives the same state of a
// document each time, and remembers it for the commit. It is safe for concurrent use.
type Attempt struct {
	*call

	// mu is held for the whole of each method, and taken before the engine's lock.
	mu   sync.Mutex
	over bool
	// failure is the first error of a read. The attempt ends with it even if the
	// body carries on, since the body may have taken it for a missing document.
	failure error
	// discovered means that the body read documents which its request did not name.
	discovered bool
	// left means that the body has acted outside this call.
	left bool

	// tx is the attempt's own transaction, if it has one. direct means that reads
	// go through it, and lent that the body has asked for it.
	tx           store.Transaction
	direct, lent bool
}

// prepare puts a rerun in the best place to win: it has the turns of all that the run before it read.
func (a *Attempt) prepare(ctx context.Context) error {
	e := a.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	earlier := a.read
	for _, u := range earlier {
		u.state, u.late = nil, false
	}
	a.searches, a.outlastedLock = nil, false
	a.reachedOut.Store(false)
	if a.read, a.runs = nil, a.runs+1; a.runs == 1 {
		return nil
	}
	if a.own {
		return a.prepareOwn(ctx, earlier)
	}
	if a.isPinned(earlier) {
		return nil
	}
	if a.NoRerun {
		// It gets one try, so it must not start from an old state.
		a.yieldTurns()
		if err := a.fetch(ctx, earlier, true); err != nil || a.outcome.Duplicate != nil {
			return cmp.Or(err, ErrRerun)
		}
	}
	return a.acquire(ctx, earlier, true)
}

// Take waits for the turns of the request's keys, and returns their documents.
func (a *Attempt) Take(ctx context.Context) (docs []bson.Raw, err error) {
	err = a.do(func() error {
		uses := a.useAll(a.Keys)
		if !a.isPinned(uses) {
			if err := a.acquire(ctx, uses, true); err != nil {
				return err
			}
		}
		docs = a.give(uses)
		return nil
	})
	return docs, err
}

// Get returns a document, or nil, for each key.
func (a *Attempt) Get(ctx context.Context, keys ...store.Key) (docs []bson.Raw, err error) {
	err = a.do(func() error {
		docs, err = a.get(ctx, a.useAll(keys))
		return err
	})
	return docs, err
}

func (a *Attempt) get(ctx context.Context, uses []*use) ([]bson.Raw, error) {
	a.discovered = true
	if a.direct {
		return a.getDirect(ctx, uses)
	}
	if err := a.fetch(ctx, uses, false); err != nil {
		return nil, err
	}
	if a.NoRerun && !a.isPinned(uses) {
		// It will not run again with the turns, so it needs them now.
		unread := slices.DeleteFunc(slices.Clone(uses), func(u *use) bool { return u.state != nil })
		if err := a.takeTurns(ctx, entriesOf(unread)); err != nil {
			return nil, err
		}
	}
	return a.give(uses), nil
}

// Expect is Get for a document that is about to be inserted. Unless the engine
// knows better it assumes that there is none, and leaves the proof to the commit.
// generated means that the key was just made up, so that no document can have it.
func (a *Attempt) Expect(ctx context.Context, key store.Key, generated bool) (doc bson.Raw, err error) {
	err = a.do(func() error {
		u := a.use(key)
		if !generated && (a.NoRerun || a.direct || u.state != nil || u.entry.current() != nil) {
			docs, err := a.get(ctx, []*use{u})
			if err == nil {
				doc = docs[0]
			}
			return err
		}
		assumed := new(state)
		if u.generated = generated; generated {
			assumed.trueAfter = a.engine.tick()
		}
		a.discovered = true
		a.adopt(u, assumed)
		return nil
	})
	return doc, err
}

// Peek returns a durable state of a document, which the commit does not check.
func (a *Attempt) Peek(ctx context.Context, key store.Key) (doc bson.Raw, err error) {
	err = a.do(func() error {
		var known bool
		if doc, known = a.peeks[key]; known && !a.direct {
			return nil
		}
		var docs []bson.Raw
		err := a.unlocked(func() (err error) {
			docs, err = a.readAs(ctx, key)
			return err
		})
		if err != nil {
			return err
		}
		if a.peeks == nil {
			a.peeks = map[store.Key]bson.Raw{}
		}
		doc = docs[0]
		a.bytes, a.peeks[key] = a.bytes+len(doc)-len(a.peeks[key]), doc
		return a.reserveBytes(ctx, a.bytes, true)
	})
	return doc, err
}

// ReachOut notes that the body is using the database outside its commit.
func (a *Attempt) ReachOut() { a.reachedOut.Store(true) }

// Known returns the state that the attempt has of a document which it has read.
func (a *Attempt) Known(key store.Key) bson.Raw {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.uses[key].state.doc
}

// UsualSize is about how many bytes a document of the collection takes.
func (a *Attempt) UsualSize(namespace store.Namespace) int {
	a.engine.mu.Lock()
	defer a.engine.mu.Unlock()
	return a.engine.memory.usualSize(namespace)
}

// do runs a method under both locks, unless the attempt has failed or is over.
func (a *Attempt) do(work func() error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.over {
		return ErrOver
	}
	if a.failure != nil {
		return a.failure
	}
	a.engine.mu.Lock()
	defer a.engine.mu.Unlock()
	return a.fail(work())
}

func (a *Attempt) fail(err error) error {
	if a.failure == nil {
		a.failure = err
	}
	return a.failure
}

// close waits for any method that another goroutine is still in, and refuses further ones.
func (a *Attempt) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.over = true
}
