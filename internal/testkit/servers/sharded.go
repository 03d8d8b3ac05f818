package servers

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"
)

// StartSharded starts two shards, named by ShardName, behind one mongos. No collection is sharded yet.
func StartSharded(ctx context.Context, config MongoConfig) (*Mongo, error) {
	mongos, err := config.program(ctx, "mongos")
	if err != nil {
		return nil, err
	}
	m, key := &Mongo{Shards: make([]*Mongo, 2)}, config.newKey()
	if err := m.startSets(ctx, config, key); err != nil {
		return m.unless(err)
	}
	flags := []string{"--configdb", m.configServers.seeds(), "--setParameter", "enableTestCommands=1"}
	router, err := startMember(ctx, mongos, key, flags)
	if err != nil {
		return m.unless(err)
	}
	m.Members, m.URI = []*Member{router}, "mongodb://"+router.Addr+"/"
	if config.Auth {
		if err := m.createRoot(ctx); err != nil {
			return m.unless(err)
		}
	}
	for i, shard := range m.Shards {
		add := bson.D{{Key: "addShard", Value: shard.seeds()}, {Key: "name", Value: ShardName(i)}}
		if err := router.admin(ctx, add).Err(); err != nil {
			return m.unless(fmt.Errorf("add %s: %w", ShardName(i), err))
		}
	}
	return m, nil
}

// ShardName is the name by which commands such as moveChunk know Shards[i].
func ShardName(i int) string { return fmt.Sprint("shard", i) }

func (m *Mongo) startSets(ctx context.Context, config MongoConfig, key string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		m.configServers, err = startReplicaSet(ctx, MongoConfig{Version: config.Version}, key, "--configsvr")
		return err
	})
	for i := range m.Shards {
		group.Go(func() (err error) {
			m.Shards[i], err = startReplicaSet(ctx, config, key, "--shardsvr")
			return err
		})
	}
	return group.Wait()
}

// seeds names a replica set as mongos expects it.
func (m *Mongo) seeds() string { return m.setName + "/" + m.hosts() }
