package servers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// StartReplicaSet starts a replica set, and returns once it has a primary and the other members are secondaries.
func StartReplicaSet(ctx context.Context, config MongoConfig) (*Mongo, error) {
	m, err := startReplicaSet(ctx, config, config.newKey())
	if err != nil || !config.Auth {
		return m, err
	}
	return m.unless(m.createRoot(ctx))
}

func startReplicaSet(ctx context.Context, config MongoConfig, key string, flags ...string) (*Mongo, error) {
	// A name of its own keeps a client from taking a later server on the same port for this one.
	name := "rs" + strings.ToLower(rand.Text()[:8])
	m, err := startMongods(ctx, config, max(1, config.Members), key, append(flags, "--replSet", name)...)
	if err != nil {
		return nil, err
	}
	m.setName = name
	if err := m.initiate(ctx, config); err != nil {
		return m.unless(fmt.Errorf("initiate the replica set: %w", err))
	}
	m.URI = "mongodb://" + m.hosts() + "/?replicaSet=" + name
	return m, nil
}

func (m *Mongo) initiate(ctx context.Context, config MongoConfig) (err error) {
	var members bson.A
	for i, member := range m.Members {
		if config.Advertise != nil {
			if member.advertised, err = config.Advertise(member.Addr); err != nil {
				return err
			}
		}
		members = append(members, bson.M{"_id": i, "host": member.advertised})
	}
	settings := bson.M{}
	if timeout := config.ElectionTimeout; timeout > 0 {
		settings["electionTimeoutMillis"] = timeout.Milliseconds()
		settings["heartbeatIntervalMillis"] = min(timeout/5, 2*time.Second).Milliseconds() // MongoDB's own ratio
		// A new primary waits this long for word from a frozen or cut-off member before it takes writes.
		settings["heartbeatTimeoutSecs"] = max(1, int(timeout.Seconds()))
	}
	first := m.Members[0]
	set := bson.M{"_id": m.setName, "members": members, "settings": settings}
	if err := first.admin(ctx, bson.D{{Key: "replSetInitiate", Value: set}}).Err(); err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) (bool, error) {
		primaries := 0
		for _, member := range m.Members {
			role, err := member.role(ctx)
			if role.Primary {
				primaries++
			} else if !role.Secondary {
				return false, errors.Join(fmt.Errorf("%s is neither primary nor secondary", member.Addr), err)
			}
		}
		if primaries == 0 && len(m.Members) > 1 {
			// Spares waiting out the election timeout. If it is refused, that election still comes.
			return false, first.admin(ctx, bson.D{{Key: "replSetStepUp", Value: 1}}).Err()
		}
		return primaries == 1, nil
	})
}

func (m *Mongo) hosts() string {
	var hosts []string
	for _, member := range m.Members {
		hosts = append(hosts, member.advertised)
	}
	return strings.Join(hosts, ",")
}

// Primary waits until a member says that it takes writes, and returns it. Dead and frozen members do not delay it.
// One that was cut off or just thawed says so until it learns better.
func (m *Mongo) Primary(ctx context.Context) (*Member, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	found := make(chan *Member, len(m.Members))
	for _, member := range m.Members {
		go func() {
			err := poll(ctx, func(ctx context.Context) (bool, error) {
				role, err := member.role(ctx)
				return role.Primary, err
			})
			if err == nil {
				found <- member
			}
		}()
	}
	select {
	case primary := <-found:
		return primary, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for a primary: %w", ctx.Err())
	}
}

// StepDown makes the primary hand over to a secondary that has caught up. The old primary may stand again after
// five seconds. The only member of a set has nobody to hand over to, and is elected again after one.
func (m *Mongo) StepDown(ctx context.Context) error {
	primary, err := m.Primary(ctx)
	if err != nil {
		return err
	}
	command := bson.D{{Key: "replSetStepDown", Value: 5}, {Key: "secondaryCatchUpPeriodSecs", Value: 5}}
	if len(m.Members) == 1 {
		command = bson.D{{Key: "replSetStepDown", Value: 1}, {Key: "force", Value: true}}
	}
	if err := primary.admin(ctx, command).Err(); err != nil {
		return fmt.Errorf("step down %s: %w", primary.Addr, err)
	}
	return nil
}
