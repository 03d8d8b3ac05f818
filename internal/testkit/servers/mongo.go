package servers

import (
	"context"
	"errors"
	"slices"

	"golang.org/x/sync/errgroup"
)

var errAuthUnsupported = errors.New("MongoConfig.Auth does not work with StartStandalone")

// Mongo is a running deployment: a standalone server, a replica set or a sharded cluster.
type Mongo struct {
	// URI reaches the whole deployment.
	URI string

	// Members are the mongod processes or, in a sharded cluster, the one mongos.
	Members []*Member

	// Shards are the replica sets that hold a sharded cluster's data.
	Shards []*Mongo

	setName       string
	configServers *Mongo
}

// StartStandalone starts a mongod that is in no replica set, and so has no transactions.
func StartStandalone(ctx context.Context, config MongoConfig) (*Mongo, error) {
	if config.Auth {
		return nil, errAuthUnsupported
	}
	m, err := startMongods(ctx, config, 1, "")
	if err != nil {
		return nil, err
	}
	m.URI = "mongodb://" + m.Members[0].Addr + "/"
	return m, nil
}

// Stop kills the servers and removes their data. It may be called again.
func (m *Mongo) Stop() {
	if m == nil {
		return // a part of a cluster that failed to start
	}
	for _, member := range m.Members {
		if member != nil {
			member.stop()
		}
	}
	for _, shard := range m.Shards {
		shard.Stop()
	}
	m.configServers.Stop()
}

func startMongods(ctx context.Context, config MongoConfig, count int, key string, flags ...string) (*Mongo, error) {
	mongod, err := config.program(ctx, "mongod")
	if err != nil {
		return nil, err
	}
	flags = slices.Concat(flags, config.mongodFlags())
	m := &Mongo{Members: make([]*Member, count)}
	group, ctx := errgroup.WithContext(ctx)
	for i := range m.Members {
		group.Go(func() (err error) {
			m.Members[i], err = startMember(ctx, mongod, key, flags)
			return err
		})
	}
	return m.unless(group.Wait())
}

// unless returns m, or stops it if its start failed with err.
func (m *Mongo) unless(err error) (*Mongo, error) {
	if err != nil {
		m.Stop()
		return nil, err
	}
	return m, nil
}
