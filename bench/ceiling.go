package main

import (
	"context"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// ceiling groups deposits into bulk writes. It reads and checks nothing, so it cannot tell a
// caller the balance or answer a duplicate: it only shows what the server can take.
var ceiling = side{name: "ceiling", open: openCeiling}

// ceilingLanes lets one group be written while another waits for the journal. Lanes share no entry.
const ceilingLanes = 2

type waitingCall struct {
	call
	done chan error
}

func openCeiling(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	sessions, err := s.sessions(db, ceilingLanes)
	if err != nil {
		return nil, err
	}
	var lanes [ceilingLanes]chan waitingCall
	var running sync.WaitGroup
	for i := range lanes {
		lanes[i] = make(chan waitingCall, s.work.callers)
		running.Go(func() {
			for first := range lanes[i] {
				group := []waitingCall{first}
				for range len(lanes[i]) {
					group = append(group, <-lanes[i])
				}
				err := transact(ctx, sessions[i], call{}, func(ctx context.Context) error { return writeGroup(ctx, s, db, group) })
				for _, c := range group {
					c.done <- err
				}
			}
		})
	}
	s.atEnd(func(context.Context) error {
		for _, lane := range lanes {
			close(lane)
		}
		running.Wait()
		return nil
	})
	return func(_ context.Context, c call) (receipt, error) {
		done := make(chan error, 1)
		lanes[c.index%ceilingLanes] <- waitingCall{c, done}
		return receipt{Balance: c.cents}, <-done
	}, nil
}

func writeGroup(ctx context.Context, s *stage, db *mongo.Database, group []waitingCall) error {
	cents := make(map[string]int64, len(group))
	records := make([]any, len(group))
	for i, c := range group {
		cents[c.entry] += c.cents
		records[i] = recordDocument(s.work.operation(), c.call, receipt{Balance: c.cents}, time.Now())
	}
	if !s.server.hasBulkWrite {
		var updates []mongo.WriteModel
		for entry, sum := range cents {
			updates = append(updates, &mongo.UpdateOneModel{Filter: byID(entry), Update: increment(sum, sum)})
		}
		if _, err := db.Collection(potsCollection).BulkWrite(ctx, updates); err != nil {
			return err
		}
		_, err := db.Collection(inboxCollection).InsertMany(ctx, records)
		return err
	}
	writes := make([]mongo.ClientBulkWrite, 0, 2*len(group))
	for entry, sum := range cents {
		update := &mongo.ClientUpdateOneModel{Filter: byID(entry), Update: increment(sum, sum)}
		writes = append(writes, mongo.ClientBulkWrite{Database: db.Name(), Collection: potsCollection, Model: update})
	}
	for _, doc := range records {
		writes = append(writes, mongo.ClientBulkWrite{Database: db.Name(), Collection: inboxCollection, Model: &mongo.ClientInsertOneModel{Document: doc}})
	}
	_, err := db.Client().BulkWrite(ctx, writes)
	return err
}
