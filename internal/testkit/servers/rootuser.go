package servers

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const rootUser = "root"

// newKey returns the secret that a deployment's servers share, which is empty without access control.
func (c MongoConfig) newKey() string {
	if !c.Auth {
		return ""
	}
	return rand.Text()
}

// createRoot makes the first user, which MongoDB allows from loopback without credentials, and puts it in the URI.
func (m *Mongo) createRoot(ctx context.Context) error {
	password := rand.Text()
	uri, err := url.Parse(m.URI)
	if err != nil {
		return err
	}
	uri.User, uri.RawQuery = url.UserPassword(rootUser, password), strings.TrimPrefix(uri.RawQuery+"&authSource=admin", "&")
	m.URI = uri.String()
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
		if m.Shards != nil {
			continue // mongos stores nothing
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
