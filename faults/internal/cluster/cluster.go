// Package cluster runs the servers and service processes of a run, with a proxy on every path that a fault cuts.
package cluster

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/faults/internal/provider"
	"github.com/oncebox/oncebox/faults/internal/service"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/testkit/servers"
	"github.com/oncebox/oncebox/internal/testkit/wire"
)

const (
	instances = 3
	// electionTimeout is a fifth of MongoDB's own, to fit more failovers into a run.
	electionTimeout = 2 * time.Second
)

// Config says what to run.
type Config struct{ Sharded, Verbose bool }

// Cluster is everything that a run aims its faults at.
type Cluster struct {
	Config
	Mongo    *servers.Mongo
	Broker   *servers.Rabbit
	Provider *provider.Provider
	// Sets are the replica sets that hold entries.
	Sets      []*Set
	Instances []*Instance
	// Prober is an instance inside this process, which no proxy or queue holds up.
	Prober *service.Service

	mu sync.Mutex
	// peers are the proxies by which other servers reach each member.
	peers map[string]*wire.Proxy
}

// Start starts a cluster. Stop it even after an error.
func (c *Cluster) Start(ctx context.Context) (err error) {
	var starts errgroup.Group
	starts.Go(func() error { return c.startMongo(ctx) })
	starts.Go(func() (err error) {
		c.Broker, err = servers.StartRabbit(ctx)
		return err
	})
	if err := starts.Wait(); err != nil {
		return err
	}
	c.Provider = provider.Start()
	direct := service.Routes{}
	for _, member := range c.Mongo.Members {
		advertised := member.Addr
		if peers := c.peers[member.Addr]; peers != nil {
			advertised = peers.Addr()
		}
		direct[advertised] = member.Addr
	}
	config := service.Config{Name: "prober", URI: c.Mongo.URI, Routes: direct, Provider: c.Provider.URL, StepKey: []byte(rand.Text() + rand.Text())[:32], Verbose: c.Verbose}
	if c.Prober, err = service.Start(ctx, config); err != nil {
		return err
	}
	for i := range instances {
		config.Name, config.Broker = fmt.Sprint("service", i), c.Broker.URL
		instance := &Instance{config: config}
		c.Instances = append(c.Instances, instance)
		if err := instance.start(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) startMongo(ctx context.Context) (err error) {
	c.peers = map[string]*wire.Proxy{}
	config := servers.MongoConfig{
		Members:         3,
		ElectionTimeout: electionTimeout,
		Advertise:       c.advertise,
		Parameters: map[string]string{
			// A secondary would otherwise wait five seconds more for a silent primary.
			"oplogNetworkTimeoutBufferSeconds": "1",
		},
		// A killed member replays less of its journal after frequent checkpoints. Logging slow commands would slow the rest.
		Flags: []string{"--syncdelay", "10", "--slowms", "10000"},
	}
	if c.Sharded {
		return c.startSharded(ctx, config)
	}
	if c.Mongo, err = servers.StartReplicaSet(ctx, config); err == nil {
		c.Sets = []*Set{{Mongo: c.Mongo, Peers: c.peers}}
	}
	return err
}

func (c *Cluster) advertise(addr string) (string, error) {
	proxy, err := wire.Start(addr)
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peers[addr] = proxy
	return proxy.Addr(), nil
}

// Stop ends every process and proxy.
func (c *Cluster) Stop() {
	for _, instance := range c.Instances {
		instance.stop()
	}
	c.Mongo.Stop()
	if c.Broker != nil {
		c.Broker.Stop()
	}
	for _, proxy := range c.peers {
		proxy.Close()
	}
}

// Front returns the server that instances send their commands to: the primary, or mongos.
func (c *Cluster) Front(ctx context.Context) (*servers.Member, error) { return c.Mongo.Primary(ctx) }

// Stored reads every entry of some collections.
func (c *Cluster) Stored(ctx context.Context, collections ...string) (map[string]history.Stored, error) {
	stored := map[string]history.Stored{}
	for _, name := range collections {
		documents, err := readAll[service.Document](ctx, c, service.Database, name, bson.M{})
		if err != nil {
			return nil, err
		}
		for _, d := range documents {
			stored[d.ID] = history.Stored{State: d.State(), Moves: d.Moves}
		}
	}
	return stored, nil
}

// StoredWallets reads every wallet, by its name.
func (c *Cluster) StoredWallets(ctx context.Context) (map[string]history.Stored, error) {
	wallets, err := readAll[struct {
		service.Wallet `bson:",inline"`
		Moves          []history.Move
	}](ctx, c, service.Database, service.Wallets, bson.M{})
	stored := map[string]history.Stored{}
	for _, w := range wallets {
		stored[w.Name] = history.Stored{State: w.State(), Moves: w.Moves}
	}
	return stored, err
}

func readAll[T any](ctx context.Context, c *Cluster, database, collection string, filter bson.M) (all []T, err error) {
	err = Await(ctx, "a read of "+collection, func(ctx context.Context) error {
		cursor, err := mongostore.Durable(c.Prober.Client, database).Collection(collection).Find(ctx, filter)
		if err != nil {
			return err
		}
		return cursor.All(ctx, &all)
	})
	return all, err
}
