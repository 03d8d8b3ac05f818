package commit

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
)

const (
	// rivalsShare is about how long a rival keeps an entry before this process claims it.
	rivalsShare = 10 * time.Millisecond
	// A reservation lasts for a read and a quick handler, measured in round trips.
	reservedTrips       = 10
	shortestReservation = 20 * time.Millisecond
	longestReservation  = 500 * time.Millisecond
)

var errReservationOver = errors.New("a reservation never commits")

// reservation keeps rivals off an entry while this process's calls read it again.
type reservation struct {
	// losers wait to be told until the entry is held. Both are guarded by the queue's lock.
	losers []*Job
	held   bool

	release         func()
	released, ended chan struct{}
}

// concede fails a job whose entry keeps being lost, in such a way that its calls
// win next time. A process that holds a hot entry builds each write on its last,
// with no gap for a rival to read and write in, so retries alone would starve.
func (e *Engine) concede(entry string, job *Job) {
	q := &e.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	switch r := q.reserved[entry]; {
	case r == nil:
		r = &reservation{losers: []*Job{job}, released: make(chan struct{}), ended: make(chan struct{})}
		r.release = sync.OnceFunc(func() { close(r.released) })
		q.reserved[entry] = r
		e.Go(func(ctx context.Context) {
			e.reserve(ctx, entry, r)
			q.mu.Lock()
			defer q.mu.Unlock()
			delete(q.reserved, entry)
			close(r.ended)
			e.settle(ErrStale, r.losers...)
		})
	case r.held:
		e.settle(ErrStale, job)
	default:
		r.losers = append(r.losers, job)
	}
}

// reserve takes the entry in a transaction that only locks it, and that never commits.
func (e *Engine) reserve(ctx context.Context, entry string, r *reservation) {
	pause := rivalsShare/2 + rand.N(rivalsShare)
	for until := time.Now().Add(pause + shortestReservation); time.Now().Before(until); pause = firstPause {
		select {
		case <-time.After(pause):
		case <-r.released:
			return
		}
		err := e.transaction(ctx, func(ctx context.Context, _ *mongo.Session) error {
			began := time.Now()
			if err := e.execute(ctx, []statement{{Write: e.touch(entry)}}); err != nil {
				return err
			}
			e.queue.mu.Lock()
			r.held = true
			e.settle(ErrStale, r.losers...)
			e.queue.mu.Unlock()
			select {
			case <-r.released:
			case <-time.After(min(max(reservedTrips*time.Since(began), shortestReservation), longestReservation)):
			}
			return errReservationOver
		})
		if !HasCode(err, codeWriteConflict) {
			return
		}
	}
}

func (e *Engine) touch(entry string) Write {
	return Update(e.Name, document.New(0).String("_id", entry).Done(), document.New(0).Open("$inc").Int(VersionField, 1).Close().Done())
}

// endReservations makes way for a group that is about to be sent.
func (e *Engine) endReservations(group []*Job) {
	var held []*reservation
	e.queue.mu.Lock()
	for i := 0; i < len(group) && len(e.queue.reserved) > 0; i++ {
		for _, change := range group[i].Changes {
			if r := e.queue.reserved[change.After.ID]; r != nil && r.held {
				held = append(held, r)
			}
		}
	}
	e.queue.mu.Unlock()
	for _, r := range held {
		r.release()
		<-r.ended
	}
}
