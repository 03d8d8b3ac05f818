package mongostore

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/store"
)

// routedKillWait is how long to wait for mongos to end a session. It asks every
// member of the cluster, and a silent one holds up all later requests for a minute.
const routedKillWait = 100 * time.Millisecond

// endAbandoned ends a transaction that this process gave up on. The session is
// also listed as abandoned, so that others can end it if this process cannot.
func (s *sessions) endAbandoned(ctx context.Context, open *transaction, id bson.Binary) {
	namespaces := []store.Namespace{store.NamespaceOf(s.store.db.Name(), SessionsCollection)}
	if s.store.Sharded() {
		namespaces = open.namespaces
	}
	var backoff store.Backoff
	for killed := false; ; {
		err := Bounded(ctx, 0, func(ctx context.Context) error {
			if !killed {
				if err := s.killOwn(ctx, id); err != nil {
					return err
				}
				killed = true
			}
			if err := s.fence(mongo.NewSessionContext(ctx, open.session), namespaces, open.session); Temporary(err) {
				return err
			} else if err != nil {
				s.store.log.Warn().Err(err).Msg("an abandoned transaction may keep its documents until the server ends it")
			}
			// After a commit has timed out the driver sends no more aborts, so the fence is ended from outside too.
			return s.killOwn(ctx, id)
		})
		if err == nil || !Temporary(err) || !backoff.Wait(s.retrying, abandonedLife) {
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
	if !s.store.Sharded() {
		return s.kill(ctx, []bson.Binary{id})
	}
	ctx, cancel := context.WithTimeout(ctx, routedKillWait)
	defer cancel()
	_ = s.kill(ctx, []bson.Binary{id}) // mongos keeps the request, and the fence needs only the primaries
	return nil
}

// fence runs later transactions on the session. A server that has seen one ends
// the abandoned transaction, and refuses any command of it that is still on its way.
// Each reads a collection with no filter, which goes to all its shards.
func (s *sessions) fence(ctx context.Context, namespaces []store.Namespace, session *mongo.Session) error {
	_ = session.AbortTransaction(ctx) // fails only if the driver has none running
	for _, namespace := range namespaces {
		if err := session.StartTransaction(s.store.transactionOptions()); err != nil {
			return err
		}
		_, err := s.store.Collection(namespace).Find(ctx, bson.D{}, options.Find().SetLimit(1).SetProjection(bson.D{{Key: "_id", Value: 1}}))
		if err := errors.Join(err, session.AbortTransaction(ctx)); err != nil {
			return err
		}
	}
	return nil
}
