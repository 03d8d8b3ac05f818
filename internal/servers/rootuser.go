package servers

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const rootUser = "root"

// createRoot makes the first user, which MongoDB allows from loopback without credentials.
func (m *Mongo) createRoot(ctx context.Context, password string) error {
	primary, err := m.Primary(ctx)
	if err != nil {
		return err
	}
	var created struct {
		At bson.Timestamp `bson:"operationTime"`
	}
	err = primary.admin(ctx, bson.D{
		{Key: "createUser", Value: rootUser},
		{Key: "pwd", Value: password},
		{Key: "roles", Value: bson.A{"root"}},
		{Key: "writeConcern", Value: bson.M{"w": len(m.Members), "wtimeout": startTimeout.Milliseconds()}},
	}).Decode(&created)
	if err != nil {
		return fmt.Errorf("create the root user: %w", err)
	}
	for _, member := range m.Members {
		if err := member.connect(options.Client().SetAuth(options.Credential{Username: rootUser, Password: password})); err != nil {
			return err
		}
		// A rollback starts from the last checkpoint. One from before the user existed logs open connections out.
		if err := member.checkpoint(ctx, created.At); err != nil {
			return fmt.Errorf("checkpoint %s: %w", member.Addr, err)
		}
	}
	return nil
}

// checkpoint waits until the member has a checkpoint that includes the write made at a given time.
func (m *Member) checkpoint(ctx context.Context, at bson.Timestamp) error {
	return poll(ctx, func(ctx context.Context) (bool, error) {
		if err := m.admin(ctx, bson.D{{Key: "fsync", Value: 1}}).Err(); err != nil {
			return false, err
		}
		var status struct {
			Checkpoint bson.Timestamp `bson:"lastStableRecoveryTimestamp"`
		}
		err := m.admin(ctx, bson.D{{Key: "replSetGetStatus", Value: 1}}).Decode(&status)
		return err == nil && !status.Checkpoint.Before(at), err
	})
}
