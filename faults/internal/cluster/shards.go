package cluster

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/faults/internal/service"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// chunks is how many pieces each sharded collection is cut into, so that one moves quickly.
const chunks = 8

// The collections that are spread over both shards.
var (
	EntityCollections = []string{service.Accounts, service.Purses, service.Wallets, service.Journal}
	InboxCollections  = []string{service.Accounts + record.Suffix, service.Purses + record.Suffix, service.Journal + record.Suffix}
)

func (c *Cluster) startSharded(ctx context.Context, config servers.MongoConfig) (err error) {
	// A chunk cannot come back until its old copy is deleted, which by default waits 15 minutes.
	config.Parameters["orphanCleanupDelaySecs"] = "0"
	// A move waits for open transactions, by default for half a second: too little on a busy machine.
	config.Parameters["migrationLockAcquisitionMaxWaitMS"] = "10000"
	if c.Mongo, err = servers.StartSharded(ctx, config); err != nil {
		return err
	}
	for _, shard := range c.Mongo.Shards {
		c.Sets = append(c.Sets, &Set{Mongo: shard, Peers: c.peers})
	}
	// The schedule moves the chunks, so that none moves while a stall is measured.
	commands := []bson.D{{{Key: "balancerStop", Value: 1}}}
	for _, name := range append(EntityCollections, InboxCollections...) {
		namespace := service.Database + "." + name
		commands = append(commands, bson.D{{Key: "shardCollection", Value: namespace}, {Key: "key", Value: bson.M{"_id": "hashed"}}})
		for i := int64(1 - chunks/2); i < chunks/2; i++ {
			if middle := i * (math.MaxInt64 / (chunks / 2) / 8 * 7); i != 0 {
				commands = append(commands, bson.D{{Key: "split", Value: namespace}, {Key: "middle", Value: bson.M{"_id": middle}}})
			}
		}
	}
	for _, command := range commands {
		if err := Await(ctx, fmt.Sprint(command), func(ctx context.Context) error { return c.route(ctx, command) }); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) route(ctx context.Context, command bson.D) error {
	return c.Mongo.Members[0].Client().Database("admin").RunCommand(ctx, command).Err()
}

// Routed makes a plain read of every shard of each sharded collection, if there are any.
// For some seconds after a shard's election, mongos may answer none.
func (c *Cluster) Routed(ctx context.Context) error {
	if !c.Sharded {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	db := mongostore.Durable(c.Mongo.Members[0].Client(), service.Database)
	probeIDs := strings.Split("abcdefghijklmnop", "") // no entry has one, and they hash to both shards
	var reads errgroup.Group
	for _, name := range slices.Concat(EntityCollections, InboxCollections) {
		reads.Go(func() error {
			_, err := db.Collection(name).Find(ctx, bson.M{"_id": bson.M{"$in": probeIDs}})
			return err
		})
	}
	return reads.Wait()
}

type chunk struct {
	ID       bson.ObjectID `bson:"_id"`
	Min, Max bson.Raw
	Shard    string
}

// MoveChunk moves one of a collection's chunks to the other shard, and reports whether the catalog then has it there.
func (c *Cluster) MoveChunk(ctx context.Context, collection string, pick int) (bool, error) {
	namespace := service.Database + "." + collection
	catalog, err := readAll[struct{ UUID bson.Binary }](ctx, c, "config", "collections", bson.M{"_id": namespace})
	if err != nil {
		return false, err
	}
	all, err := readAll[chunk](ctx, c, "config", "chunks", bson.M{"uuid": catalog[0].UUID})
	if err != nil {
		return false, err
	}
	moving, to := all[pick%len(all)], servers.ShardName(0)
	if moving.Shard == to {
		to = servers.ShardName(1)
	}
	limited, cancel := context.WithTimeout(ctx, awaitLimit)
	defer cancel()
	// A move may lose a lock to the workload; the catalog tells.
	_ = c.route(limited, bson.D{{Key: "moveChunk", Value: namespace}, {Key: "bounds", Value: bson.A{moving.Min, moving.Max}}, {Key: "to", Value: to}})
	moved, err := readAll[chunk](ctx, c, "config", "chunks", bson.M{"uuid": catalog[0].UUID, "min": moving.Min, "shard": to})
	return len(moved) > 0, err
}
