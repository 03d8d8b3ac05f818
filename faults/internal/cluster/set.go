package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

// commandLimit leaves a frozen member behind.
const commandLimit = 3 * time.Second

// Set is a replica set, seen past the proxies.
type Set struct {
	*servers.Mongo
	// Leader is the primary that Elected last found.
	Leader *servers.Member
	// Peers holds, by a member's address, the proxy through which other servers reach it.
	Peers map[string]*wire.Proxy
}

// Admin runs a command on one server.
func Admin(ctx context.Context, member *servers.Member, command ...bson.E) *mongo.SingleResult {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	return member.Client().Database("admin").RunCommand(ctx, bson.D(command))
}

// Elected waits until a member other than old, which may be nil, takes writes.
func (s *Set) Elected(ctx context.Context, old *servers.Member) error {
	others := slices.DeleteFunc(slices.Clone(s.Members), func(m *servers.Member) bool { return m == old })
	primary, err := (&servers.Mongo{Members: others}).Primary(ctx)
	if err == nil {
		s.Leader = primary
	}
	return err
}

// Whole waits until every member holds a new write.
func (s *Set) Whole(ctx context.Context) error {
	return Await(ctx, "every member to catch up", func(ctx context.Context) error {
		if err := s.Elected(ctx, nil); err != nil {
			return err
		}
		return Touch(ctx, s.Leader, len(s.Members))
	})
}

// Touch makes a write that has nothing to do with Oncebox, and waits until so many members have it.
func Touch(ctx context.Context, primary *servers.Member, members int) error {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	control := primary.Client().Database("control", options.Database().SetWriteConcern(&writeconcern.WriteConcern{W: members}))
	_, err := control.Collection("touches").UpdateByID(ctx, 0, bson.M{"$inc": bson.M{"count": 1}}, options.UpdateOne().SetUpsert(true))
	return err
}

// RollbackID is a number that a member raises each time it rolls back.
func RollbackID(ctx context.Context, member *servers.Member) (int, error) {
	var reply struct{ RBID int }
	err := Await(ctx, "the rollback id", func(ctx context.Context) error {
		return Admin(ctx, member, bson.E{Key: "replSetGetRBID", Value: 1}).Decode(&reply)
	})
	return reply.RBID, err
}

// Transaction is one that is open and between commands.
type Transaction struct {
	AppName     string
	Transaction struct{ TimeOpenMicros int64 }
}

// Transactions lists those on each set's primary.
func (c *Cluster) Transactions(ctx context.Context) (open []Transaction, err error) {
	for _, set := range c.Sets {
		var reply struct {
			Cursor struct{ FirstBatch []Transaction }
		}
		err := Admin(ctx, set.Leader, bson.E{Key: "aggregate", Value: 1}, bson.E{Key: "cursor", Value: bson.M{}}, bson.E{Key: "pipeline", Value: bson.A{
			bson.M{"$currentOp": bson.M{"idleSessions": true, "allUsers": true}},
			bson.M{"$match": bson.M{"type": "idleSession", "transaction": bson.M{"$exists": true}}},
			bson.M{"$limit": 100},
		}}).Decode(&reply)
		if err != nil && !mongostore.Temporary(err) {
			return nil, fmt.Errorf("list open transactions: %w", err)
		}
		open = append(open, reply.Cursor.FirstBatch...)
	}
	return open, nil
}
