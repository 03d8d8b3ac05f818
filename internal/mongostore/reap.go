package mongostore

import (
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	// quietAfter is four missed beats.
	quietAfter = 2 * time.Second
	// suspectAfter is far longer than a healthy group holds an entry.
	suspectAfter = 200 * time.Millisecond
	reapInterval = 500 * time.Millisecond
)

// Blocked implements [store.Store].
func (s *Store) Blocked(waited time.Duration) { s.sessions.blockedFor(waited) }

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
	s.store.tasks.Go(func(ctx context.Context) {
		if err := Bounded(ctx, 0, s.reap); err != nil {
			s.store.log.Warn().Err(err).Msg("could not end the sessions of quiet processes")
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
	var doomed []bson.Binary
	for _, db := range s.listedIn() {
		cursor, err := db.Collection(SessionsCollection).Aggregate(ctx, bson.A{bson.D{{Key: "$project", Value: bson.D{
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
		for _, l := range listings {
			doomed = append(append(doomed, l.Sessions...), l.Abandoned...)
		}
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
		if err := s.store.admin.RunCommand(ctx, bson.D{{Key: "killSessions", Value: sessions}}).Err(); err != nil {
			return err
		}
	}
	return nil
}
