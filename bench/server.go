package main

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"

	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

const (
	// cacheGB holds the largest row's data, so that no row measures the disk's reads.
	cacheGB = 3
	// defaultTTLInterval is MongoDB's own.
	defaultTTLInterval = time.Minute
)

// deployment describes a row's servers. The zero value is a one-member replica set.
type deployment struct {
	version string
	members int
	sharded bool
	// roundTrip is added between the sides and the server.
	roundTrip   time.Duration
	ttlInterval time.Duration
}

// server is a running deployment.
type server struct {
	deployment
	cluster *servers.Mongo
	proxy   *wire.Proxy
	// client seeds and checks. Its commands are neither counted nor delayed.
	client       *mongo.Client
	description  string
	hasBulkWrite bool
}

func startServer(ctx context.Context, d deployment) (*server, error) {
	start, shape := servers.StartReplicaSet, fmt.Sprintf("%d-member replica set", max(1, d.members))
	if d.sharded {
		start, shape = servers.StartSharded, "two shards behind mongos"
	}
	interval := strconv.Itoa(int(cmp.Or(d.ttlInterval, defaultTTLInterval).Seconds()))
	cluster, err := start(ctx, servers.MongoConfig{
		Version: d.version, Members: d.members, CacheGB: cacheGB, Parameters: map[string]string{"ttlMonitorSleepSecs": interval},
	})
	if err != nil {
		return nil, fmt.Errorf("start MongoDB: %w", err)
	}
	s := &server{deployment: d, cluster: cluster}
	if err := s.connect(ctx, shape); err != nil {
		s.stop()
		return nil, fmt.Errorf("connect to MongoDB: %w", err)
	}
	return s, nil
}

func (s *server) connect(ctx context.Context, shape string) (err error) {
	if s.client, err = mongo.Connect(s.options()); err != nil {
		return err
	}
	var build struct {
		Version string `bson:"version"`
		Numbers []int  `bson:"versionArray"`
	}
	if err := s.admin(ctx, bson.D{{Key: "buildInfo", Value: 1}}).Decode(&build); err != nil {
		return err
	}
	s.description, s.hasBulkWrite = fmt.Sprintf("MongoDB %s, %s", build.Version, shape), build.Numbers[0] >= 8
	if s.roundTrip > 0 {
		if s.proxy, err = wire.Start(s.cluster.Members[0].Addr); err != nil {
			return err
		}
		s.proxy.Delay(s.roundTrip)
	}
	return nil
}

func (s *server) options() *options.ClientOptions {
	return options.Client().ApplyURI(s.cluster.URI).SetWriteConcern(writeconcern.Majority())
}

func (s *server) admin(ctx context.Context, command bson.D) *mongo.SingleResult {
	return s.client.Database("admin").RunCommand(ctx, command)
}

func (s *server) stop() {
	if s == nil {
		return
	}
	if s.proxy != nil {
		s.proxy.Close()
	}
	if s.client != nil {
		gone, cancel := context.WithCancel(context.Background())
		cancel() // nothing on a server that is about to go is worth waiting for
		_ = s.client.Disconnect(gone)
	}
	s.cluster.Stop()
}
