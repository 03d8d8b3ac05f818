package commit

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// routedKillWait is how long to wait for mongos to end a session. It asks every
// member of the cluster, and a silent one holds up all later requests for a minute.
const routedKillWait = 100 * time.Millisecond

// endAbandoned ends a transaction that this process gave up on. The session is
// also listed as abandoned, so that others can end it if this process cannot.
func (s *sessions) endAbandoned(ctx context.Context, open *attempt, id bson.Binary) {
	var patience Patience
	for killed := false; ; {
		err := Bounded(ctx, 0, func(ctx context.Context) error {
			if !killed {
				if err := s.killOwn(ctx, id); err != nil {
					return err
				}
				killed = true
			}
			if err := s.fence(mongo.NewSessionContext(ctx, open.Session), open); Passing(err) {
				return err
			}
			// After a commit has timed out the driver sends no more aborts, so the fence is ended from outside too.
			return s.killOwn(ctx, id)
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

func (s *sessions) killOwn(ctx context.Context, id bson.Binary) error {
	if !s.engine.Sharded() {
		return s.kill(ctx, []bson.Binary{id})
	}
	ctx, cancel := context.WithTimeout(ctx, routedKillWait)
	defer cancel()
	_ = s.kill(ctx, []bson.Binary{id}) // mongos keeps the request, and the fence needs only the primaries
	return nil
}

// fence runs later transactions on the session. A server that has seen one ends
// the abandoned transaction, and refuses any command of it that is still on its way.
func (s *sessions) fence(ctx context.Context, open *attempt) error {
	collections := []string{SessionsCollection}
	if s.engine.Sharded() {
		collections = open.collections // a read with no filter goes to each of their shards
	}
	_ = open.AbortTransaction(ctx) // fails only if the driver has none running
	for _, name := range collections {
		if err := open.StartTransaction(s.engine.transactionOptions()); err != nil {
			return err
		}
		_, err := s.engine.db.Collection(name).Find(ctx, bson.D{}, options.Find().SetLimit(1).SetProjection(bson.D{{Key: "_id", Value: 1}}))
		if err := errors.Join(err, open.AbortTransaction(ctx)); err != nil {
			return err
		}
	}
	return nil
}
