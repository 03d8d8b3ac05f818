package lookup

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/commit"
)

const (
	firstNudge = 500 * time.Microsecond
	// lastNudge is MongoDB's own interval between flushes.
	lastNudge = 100 * time.Millisecond
)

// hasten asks for journal flushes until done is closed. A linearizable read waits
// for a write of its own to be durable but asks for no flush, so on a quiet
// server with no two secondaries it would take 100 ms.
func (r *Reader) hasten(ctx context.Context, done <-chan struct{}) {
	for pause := firstNudge; pause < lastNudge; pause *= 2 {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
		// It matches nothing, but a majority write flushes all the same. Its result is of no interest.
		_ = commit.Bounded(ctx, 0, func(ctx context.Context) error {
			_, err := r.engine.Database().Collection(commit.SessionsCollection).DeleteOne(ctx, bson.D{{Key: "_id", Value: nil}})
			return err
		})
	}
}
