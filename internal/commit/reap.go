package commit

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const (
	// quietAfter is four missed beats.
	quietAfter = 2 * time.Second
	// suspectAfter is far longer than a healthy group holds an entry.
	suspectAfter = 200 * time.Millisecond
	reapInterval = 500 * time.Millisecond
)

// blockedFor is told how long some work has been meeting conflicts. The server
// keeps a dead process's transaction open for over a minute, so past a point
// this ends the sessions of quiet owners. A mistake costs the owner a retry.
func (s *sessions) blockedFor(waited time.Duration) {
	if waited < suspectAfter {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.reaping || time.Since(s.reaped) < reapInterval {
		return
	}
	s.reaping = true
	s.engine.Go(func(ctx context.Context) {
		if err := Bounded(ctx, 0, s.reap); err != nil {
			s.engine.Log.Warn().Err(err).Msg("could not end the sessions of quiet processes")
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.reaping, s.reaped = false, time.Now()
	})
}

func (s *sessions) reap(ctx context.Context) error {
	// The server's clock both dates the beats and judges them.
	quiet := bson.D{{Key: "$and", Value: bson.A{
		bson.D{{Key: "$ne", Value: bson.A{"$_id", s.owner}}},
		bson.D{{Key: "$lt", Value: bson.A{"$beat", bson.D{{Key: "$subtract", Value: bson.A{"$$NOW", quietAfter.Milliseconds()}}}}}},
	}}}
	cursor, err := s.collection().Aggregate(ctx, bson.A{bson.D{{Key: "$project", Value: bson.D{
		{Key: "abandoned", Value: 1},
		{Key: "sessions", Value: bson.D{{Key: "$cond", Value: bson.A{quiet, "$sessions", bson.A{}}}}},
	}}}})
	if err != nil {
		return err
	}
	var listings []listing
	if err := cursor.All(ctx, &listings); err != nil {
		return err
	}
	var doomed []bson.Binary
	for _, l := range listings {
		doomed = append(append(doomed, l.Sessions...), l.Abandoned...)
	}
	return s.kill(ctx, doomed)
}

// kill never sends an empty list, which would end every session of the database user.
func (s *sessions) kill(ctx context.Context, ids []bson.Binary) error {
	for chunk := range slices.Chunk(ids, 10_000) {
		sessions := make(bson.A, len(chunk))
		for i, id := range chunk {
			sessions[i] = bson.D{{Key: "id", Value: id}}
		}
		if err := s.engine.admin.RunCommand(ctx, bson.D{{Key: "killSessions", Value: sessions}}).Err(); err != nil {
			return err
		}
	}
	return nil
}

// endAbandoned ends a transaction that this process gave up on. The session is
// also listed as abandoned, so that others can end it if this process cannot.
func (s *sessions) endAbandoned(ctx context.Context, session *mongo.Session, id bson.Binary) {
	for patience := (Patience{}); ; {
		err := Bounded(ctx, 0, func(ctx context.Context) error {
			kill := func() error { return s.kill(ctx, []bson.Binary{id}) }
			if err := kill(); err != nil {
				return err
			}
			// After a commit has timed out the driver sends no more aborts, so the fence is ended from outside too.
			return errors.Join(s.fence(mongo.NewSessionContext(ctx, session), session), kill())
		})
		if err == nil || !Passing(err) || !patience.Wait(s.retrying, abandonedLife) {
			break
		}
	}
	s.mu.Lock()
	at := slices.IndexFunc(s.abandoned, func(a abandonedSession) bool { return a.id.Equal(id) })
	unlisted := at >= 0 && s.listed.Before(s.abandoned[at].at)
	s.mu.Unlock()
	if unlisted {
		s.beat(ctx)
	}
}

// fence runs a later transaction on the session, after which the server refuses
// any command of the abandoned one that is still on its way.
func (s *sessions) fence(ctx context.Context, session *mongo.Session) error {
	_ = session.AbortTransaction(ctx) // fails only if the driver has none running
	if err := session.StartTransaction(s.engine.transactionOptions()); err != nil {
		return err
	}
	_, err := s.collection().Find(ctx, bson.D{{Key: "_id", Value: nil}})
	return errors.Join(err, session.AbortTransaction(ctx))
}
