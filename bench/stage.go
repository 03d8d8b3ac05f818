package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"
)

const (
	// poolSize is above the callers of any row in which each holds a connection.
	poolSize = 512
	// cleanupTimeout bounds stopping a stage's instances and dropping its database.
	cleanupTimeout = time.Minute
)

// stage is one side's database and running instances, and the tally of what they acknowledged.
type stage struct {
	settings
	server *server
	work   workload
	side   side
	// db is on the server's own client, for seeding and checking.
	db *mongo.Database
	// notes are lines for the report that are not figures.
	notes []string

	instances []serve
	traffic   traffic
	// acknowledged counts the calls for each entry.
	acknowledged []atomic.Int64
	// paid counts the purchases of each wallet.
	paid     []atomic.Int64
	cleanups []func(context.Context) error
}

// newStage returns a stage that has not touched the server yet. Close it, even if open fails.
func newStage(config settings, on *server, work workload, of side) *stage {
	if of.vary != nil {
		of.vary(&work)
	}
	s := &stage{settings: config, server: on, work: work.withDefaults(), side: of}
	s.db = on.client.Database("bench_" + strings.ToLower(rand.Text()))
	s.acknowledged = make([]atomic.Int64, s.work.entries)
	if s.work.kind == purchases {
		s.paid = make([]atomic.Int64, walletCount)
	}
	return s
}

func (s *stage) open(ctx context.Context) error {
	s.atEnd(s.db.Drop)
	if err := s.seed(ctx); err != nil {
		return fmt.Errorf("seed: %w", err)
	}
	for s.side.open != nil && len(s.instances) < s.work.instances {
		db, err := s.connect()
		if err != nil {
			return err
		}
		instance, err := s.side.open(ctx, s, db)
		if err != nil {
			return err
		}
		s.instances = append(s.instances, instance)
	}
	if s.work.everywhere {
		s.instances = []serve{toAll(s.instances)}
	}
	return nil
}

// toAll answers a call when every instance has, with the same reply.
func toAll(instances []serve) serve {
	return func(ctx context.Context, c call) (receipt, error) {
		replies := make([]receipt, len(instances))
		var copies errgroup.Group
		for i, instance := range instances {
			copies.Go(func() (err error) {
				replies[i], err = instance(ctx, c)
				return err
			})
		}
		if err := copies.Wait(); err != nil || len(slices.Compact(replies)) == 1 {
			return replies[0], err
		}
		return receipt{}, fmt.Errorf("the copies of call %s got different replies", c.id)
	}
}

// connect returns the stage's database on a new client, whose commands are counted.
func (s *stage) connect() (*mongo.Database, error) {
	all := []*options.ClientOptions{s.server.options().SetMaxPoolSize(poolSize).SetMaxConnecting(poolSize).SetDialer(&s.traffic)}
	if s.server.proxy != nil {
		all = append(all, s.server.proxy.Options())
	}
	client, err := mongo.Connect(all...)
	if err != nil {
		return nil, err
	}
	s.atEnd(client.Disconnect)
	return client.Database(s.db.Name()), nil
}

// sessions returns n sessions that last as long as the stage.
func (s *stage) sessions(db *mongo.Database, n int) ([]*mongo.Session, error) {
	sessions := make([]*mongo.Session, n)
	for i := range sessions {
		session, err := db.Client().StartSession()
		if err != nil {
			return nil, err
		}
		s.atEnd(func(ctx context.Context) error { session.EndSession(ctx); return nil })
		sessions[i] = session
	}
	return sessions, nil
}

// acknowledge tallies a call that succeeded.
func (s *stage) acknowledge(c call) {
	s.acknowledged[c.index].Add(1)
	if s.work.kind == purchases {
		s.paid[c.wallet].Add(1)
	}
}

// total is how many calls have been acknowledged.
func (s *stage) total() (calls int64) {
	for i := range s.acknowledged {
		calls += s.acknowledged[i].Load()
	}
	return calls
}

// atEnd adds to what close does, last in first out.
func (s *stage) atEnd(cleanup func(context.Context) error) { s.cleanups = append(s.cleanups, cleanup) }

func (s *stage) close() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), cleanupTimeout)
	defer cancel()
	for _, cleanup := range slices.Backward(s.cleanups) {
		err = errors.Join(err, cleanup(ctx))
	}
	s.cleanups = nil
	return err
}
