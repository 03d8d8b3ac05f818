package mongostore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// SessionsCollection lists, for each store, the sessions that it commits on.
const SessionsCollection = "oncebox_sessions"

const (
	beatInterval = 500 * time.Millisecond
	// firstBeat spares a write to an idle store whose transaction ends sooner.
	firstBeat = 50 * time.Millisecond
	// listingLife is how long a listing outlives its last beat.
	listingLife = 20 * time.Minute
	// abandonedLife is longer than the server lets any transaction stay open by default.
	abandonedLife = 2 * time.Minute
	maxAbandoned  = 4096
)

// listing is a store's document in [SessionsCollection], less its _id and its beat.
type listing struct {
	Sessions []bson.Binary `bson:"sessions"`
	// Abandoned sessions may be ended by anyone, however lively their owner.
	Abandoned []bson.Binary `bson:"abandoned"`
}

func (s *sessions) open(ctx context.Context) error {
	if err := createListings(ctx, s.store.db); err != nil {
		return err
	}
	return s.replenish(ctx)
}

func createListings(ctx context.Context, db *mongo.Database) error {
	_, err := db.Collection(SessionsCollection).Indexes().CreateOne(ctx, mongo.IndexModel{
		Keys:    bson.D{{Key: "beat", Value: 1}},
		Options: options.Index().SetName("sessions_beat").SetExpireAfterSeconds(int32(listingLife.Seconds())),
	})
	if err != nil {
		return fmt.Errorf("create collection %s in %s: %w", SessionsCollection, db.Name(), err)
	}
	return nil
}

func (s *sessions) listedIn() []*mongo.Database {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.databases
}

// listIn keeps a listing in a database that is about to be written. Whoever
// waits for a document there looks in that database for the owners to end.
func (s *sessions) listIn(ctx context.Context, db *mongo.Database) error {
	if slices.Contains(s.listedIn(), db) {
		return nil
	}
	return Bounded(ctx, 0, func(ctx context.Context) error {
		if err := acquire(ctx, s.writing); err != nil {
			return err
		}
		defer func() { <-s.writing }()
		if slices.Contains(s.listedIn(), db) {
			return nil
		}
		databases := append(slices.Clone(s.listedIn()), db)
		if err := createListings(ctx, db); err != nil {
			return err
		}
		return s.listInAll(ctx, databases)
	})
}

// list writes the whole listing, so that it also repairs one that was lost. It runs under s.writing.
func (s *sessions) list(ctx context.Context) error { return s.listInAll(ctx, s.listedIn()) }

func (s *sessions) listInAll(ctx context.Context, databases []*mongo.Database) error {
	s.mu.Lock()
	s.abandoned = slices.DeleteFunc(s.abandoned, func(a abandonedSession) bool { return time.Since(a.at) > abandonedLife })
	s.abandoned = s.abandoned[max(len(s.abandoned)-maxAbandoned, 0):]
	current := listing{Sessions: slices.Collect(maps.Values(s.all)), Abandoned: []bson.Binary{}}
	for _, a := range s.abandoned {
		current.Abandoned = append(current.Abandoned, a.id)
	}
	s.mu.Unlock()

	began := time.Now()
	for _, db := range databases {
		_, err := db.Collection(SessionsCollection).UpdateByID(ctx, s.owner, bson.D{
			{Key: "$set", Value: current},
			{Key: "$currentDate", Value: bson.D{{Key: "beat", Value: true}}},
		}, options.UpdateOne().SetUpsert(true))
		if err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.databases, s.listed, s.idle, s.unlisted = databases, began, append(s.idle, s.unlisted...), nil
	return nil
}

// scheduleBeat runs under s.mu. A store beats only while it has a transaction
// open: an idle one has nothing to lose, and so needs no goroutine.
func (s *sessions) scheduleBeat() {
	if s.heartbeat != nil || s.closed {
		return
	}
	s.heartbeat = time.AfterFunc(max(firstBeat, beatInterval-time.Since(s.listed)), func() {
		s.mu.Lock()
		busy := s.busy > 0
		s.mu.Unlock()
		if busy {
			s.beat(s.store.tasks.Life())
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.heartbeat = nil; s.busy > 0 {
			s.scheduleBeat()
		}
	})
}

func (s *sessions) beat(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 2*beatInterval)
	defer cancel()
	if acquire(ctx, s.writing) != nil {
		return
	}
	defer func() { <-s.writing }()
	s.mu.Lock()
	closed := s.closed
	s.mu.Unlock()
	if closed {
		return
	}
	if err := s.list(ctx); err != nil {
		s.store.log.Debug().Err(err).Msg("missed a heartbeat")
	}
}

// close takes the listing down, unless others may still need it to end an abandoned session.
func (s *sessions) close(ctx context.Context) error {
	s.mu.Lock()
	needless := !s.closed && !s.listed.IsZero() && len(s.abandoned) == 0 && s.busy == 0
	if s.closed = true; s.heartbeat != nil {
		s.heartbeat.Stop()
	}
	s.mu.Unlock()
	if err := acquire(ctx, s.writing); err != nil {
		return err
	}
	defer func() { <-s.writing }()
	if needless {
		// A listing that stays expires by itself, so this is no reason to fail or to wait long.
		ctx, cancel := context.WithTimeout(ctx, 2*beatInterval)
		defer cancel()
		for _, db := range s.listedIn() {
			if _, err := db.Collection(SessionsCollection).DeleteOne(ctx, bson.D{{Key: "_id", Value: s.owner}}); err != nil {
				s.store.log.Debug().Err(err).Msg("left the listing of sessions to expire")
			}
		}
	}
	return nil
}
