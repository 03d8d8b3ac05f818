package mongostore

import (
	"context"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const (
	// maxTransactions bounds the open transactions of one store. More wait their turn.
	maxTransactions = 1024
	// firstSessions is enough for an engine whose calls share their transactions.
	firstSessions = 16
)

// sessions are the sessions that a store keeps for itself.
//
// None is ever handed back to the driver. The driver would give its id to the
// user's own next transaction, which a process holding an old list could then end.
type sessions struct {
	store *Store
	owner bson.ObjectID
	slots chan struct{}
	// writing is held while the listing is written, so that an older one cannot overtake a newer.
	writing chan struct{}
	// retrying ends when the store closes; an abandoned session then gets one last try.
	retrying     context.Context
	stopRetrying context.CancelFunc

	mu sync.Mutex
	// databases are those that the listing is written to.
	databases []*mongo.Database
	all       map[*mongo.Session]bson.Binary
	unlisted  []*mongo.Session
	idle      []*mongo.Session
	abandoned []abandonedSession
	busy      int
	listed    time.Time
	heartbeat *time.Timer
	closed    bool
	reaping   bool
	reaped    time.Time
}

type abandonedSession struct {
	id bson.Binary
	at time.Time
}

func (s *sessions) init(owner *Store) {
	s.store, s.owner, s.databases = owner, bson.NewObjectID(), []*mongo.Database{owner.db}
	s.slots, s.writing = make(chan struct{}, maxTransactions), make(chan struct{}, 1)
	s.all = map[*mongo.Session]bson.Binary{}
	s.retrying, s.stopRetrying = context.WithCancel(owner.tasks.Life())
}

// take returns a listed session with no transaction on it.
func (s *sessions) take(ctx context.Context) (*mongo.Session, error) {
	if err := acquire(ctx, s.slots); err != nil {
		return nil, err
	}
	for {
		s.mu.Lock()
		if s.ready() {
			session := s.idle[len(s.idle)-1]
			s.idle = s.idle[:len(s.idle)-1]
			s.busy++
			s.scheduleBeat()
			s.mu.Unlock()
			return session, nil
		}
		s.mu.Unlock()
		if err := Bounded(Outside(ctx), 0, s.replenish); err != nil {
			<-s.slots
			return nil, err
		}
	}
}

func (s *sessions) ready() bool { return len(s.idle) > 0 && time.Since(s.listed) < listingLife/2 }

// replenish doubles the sessions if all are in use, and renews the listing.
func (s *sessions) replenish(ctx context.Context) error {
	if err := acquire(ctx, s.writing); err != nil {
		return err
	}
	defer func() { <-s.writing }()
	s.mu.Lock()
	ready, wanted := s.ready(), 0
	if len(s.idle)+len(s.unlisted) == 0 {
		wanted = min(max(len(s.all), firstSessions), maxTransactions-len(s.all))
	}
	aged := !s.listed.IsZero() && time.Since(s.listed) >= listingLife/2
	s.mu.Unlock()
	if ready {
		return nil
	}
	for range wanted {
		session, err := s.store.db.Client().StartSession(options.Session().SetCausalConsistency(false))
		if err != nil {
			return err
		}
		var id bson.Binary
		id.Subtype, id.Data = session.ID().Lookup("id").Binary()
		s.mu.Lock()
		s.all[session], s.unlisted = id, append(s.unlisted, session)
		s.mu.Unlock()
	}
	if aged {
		// The host may have been suspended, which stops the clock that Now counts on.
		if err := s.store.greet(ctx); err != nil {
			return err
		}
	}
	return s.list(ctx)
}

// give takes a session back. Unless its transaction is known to have ended, the
// session is never used again, and is ended from outside.
func (s *sessions) give(open *transaction, ended bool) {
	session := open.session
	s.mu.Lock()
	defer s.mu.Unlock()
	s.busy--
	<-s.slots
	if ended {
		s.idle = append(s.idle, session)
		return
	}
	id := s.all[session]
	delete(s.all, session)
	// This fails only if a callback ended the session, which hands its id to the driver.
	if session.AdvanceOperationTime(&bson.Timestamp{}) != nil {
		s.store.tasks.Go(s.beat)
		return
	}
	s.abandoned = append(s.abandoned, abandonedSession{id, time.Now()})
	s.store.tasks.Go(func(ctx context.Context) { s.endAbandoned(ctx, open, id) })
}

// acquire fails only if it would have to wait past the end of ctx.
func acquire(ctx context.Context, semaphore chan struct{}) error {
	select {
	case semaphore <- struct{}{}:
		return nil
	default:
	}
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
