package commit

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// firstWait bounds the wait of a call that has yet to look in the inbox: a duplicate needs no lock.
const firstWait = 250 * time.Millisecond

// Lock keeps other processes from a contended entry while calls read it and run.
type Lock struct {
	// Stored is the entry's version under the lock. It may not be durable yet.
	Stored *State

	// awaited counts the calls that have yet to leave, and one for the contest.
	awaited       atomic.Int32
	granted, left chan struct{}
}

// AwaitLock waits until the first contended entry among ids is locked. It returns
// nil if there is none, or the lock was not had. The call then goes on without.
func (e *Engine) AwaitLock(ctx context.Context, ids []string, first bool) *Lock {
	lock := e.joinContest(ids)
	if lock == nil {
		return nil
	}
	var late <-chan time.Time
	if first {
		late = time.After(firstWait)
	}
	select {
	case <-lock.granted:
		if lock.Stored != nil {
			return lock
		}
	case <-late:
	case <-ctx.Done():
	}
	lock.Leave()
	return nil
}

func (e *Engine) joinContest(ids []string) *Lock {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	at := slices.IndexFunc(ids, q.losses.contended)
	if at < 0 {
		return nil
	}
	c := e.openContest(ids[at])
	if c.next == nil {
		c.next = &Lock{granted: make(chan struct{}), left: make(chan struct{})}
		c.next.awaited.Add(1)
	}
	c.next.awaited.Add(1)
	return c.next
}

// Leave says, once, that the call has submitted its job or will not do so soon. A nil lock ignores it.
func (l *Lock) Leave() {
	if l != nil && l.awaited.Add(-1) == 0 {
		close(l.left)
	}
}

// admit lets the waiting calls go on, without a lock if stored is nil. It returns nil if none was waiting.
func (e *Engine) admit(c *contest, stored *State) *Lock {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	lock := c.next
	if c.next = nil; lock != nil {
		lock.Stored = stored
		close(lock.granted)
		lock.Leave()
	}
	return lock
}

// lock writes the one field that the jobs will write again, and returns the entry's version.
func (e *Engine) lock(ctx context.Context, entry string) (*State, error) {
	command := document.New(192).String("findAndModify", e.Name).
		Open("query").String("_id", entry).Close().
		Open("update").Open("$currentDate").Bool(UpdatedField, true).Close().Close().
		Open("fields").Int(VersionField, 1).Close().Done()
	var reply bson.Raw
	err := Bounded(ctx, 0, func(ctx context.Context) (err error) {
		reply, err = e.db.RunCommand(ctx, []byte(command)).Raw()
		return err
	})
	doc, _ := document.Get(reply, "value").DocumentOK()
	return ReadState(entry, doc), err
}
