package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/auth"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/topology"

	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/manifest"
)

const farewell = 300 * time.Millisecond

// store is the database that a command looks at.
type store struct {
	*mongo.Database
	// deployment is nil without --context.
	deployment *manifest.Context
	// component is what --component asks for.
	component string
}

// catalogued makes a command out of work that needs the database.
func (a *app) catalogued(work func(ctx context.Context, found catalog, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		db, err := a.target.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer disconnect(db.Client())
		found, err := db.catalog(cmd.Context())
		if err != nil {
			return err
		}
		return work(cmd.Context(), found, args)
	}
}

func (t *target) connect(ctx context.Context) (*store, error) {
	address, err := t.resolve()
	if err != nil {
		return nil, err
	}
	var db *mongo.Database
	opened := make(chan error, 1)
	go func() {
		var err error
		db, err = address.open(ctx, t.timeout)
		opened <- err
	}()
	// The driver looks up mongodb+srv names with no deadline.
	select {
	case err = <-opened:
	case <-time.After(t.timeout + farewell):
		err = fail("connection", exitTrouble, "cannot reach MongoDB: no answer within %s from the host in %s", t.timeout, address.source)
	}
	if err != nil {
		return nil, err
	}
	return &store{Database: db, deployment: address.deployment, component: t.component}, nil
}

func (a address) open(ctx context.Context, timeout time.Duration) (*mongo.Database, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	parsed, err := connstring.ParseAndValidate(a.uri)
	if err != nil {
		return nil, a.unusable(err)
	}
	name := cmp.Or(a.database, parsed.Database, a.fallback)
	if name == "" {
		return nil, usage("no database is named; put it in the path of %s, or give --db", a.source)
	}
	if strings.ContainsAny(name, `/\. "$`) {
		return nil, usage(`a database's name cannot hold a space or any of /\."$`)
	}
	// Frequent heartbeats are what ends a query whose server has gone silent. A retry would double that wait.
	client, err := mongo.Connect(options.Client().SetAppName("inbox-inspect").SetRetryReads(false).
		SetServerSelectionTimeout(timeout).SetConnectTimeout(timeout).SetHeartbeatInterval(500 * time.Millisecond).ApplyURI(a.uri))
	if err != nil {
		return nil, a.unusable(err)
	}
	db := mongostore.Durable(client, name)
	if _, _, err := serverTime(ctx, db); err != nil {
		disconnect(client)
		return nil, unreachable(parsed.Hosts, err)
	}
	return db, nil
}

// unusable adds the likely causes: the driver names none, so as not to quote a password.
func (a address) unusable(err error) error {
	switch {
	case !errors.Is(err, connstring.ErrInvalidConnString) && !errors.Is(err, connstring.ErrInvalidPercentEncoding):
		return usage("the options in %s are not usable: %v", a.source, err)
	case strings.HasPrefix(a.uri, connstring.SchemeMongoDBSRV+"://"):
		return fail("connection", exitTrouble, "cannot reach MongoDB: DNS has no SRV record for the host in %s, or that is malformed", a.source)
	case !strings.HasPrefix(a.uri, connstring.SchemeMongoDB+"://"):
		return usage("%s must start with mongodb:// or mongodb+srv://", a.source)
	}
	return usage("%s is malformed; check its host and port, and percent-encode any : / ? # @ or %% in the user and the password", a.source)
}

func unreachable(hosts []string, err error) error {
	at := strings.Join(hosts, ", ")
	if _, refused := errors.AsType[*auth.Error](err); refused && !mongo.IsTimeout(err) {
		return fail("unauthorized", exitTrouble, "authentication failed at %s; check the user, the password and authSource", at)
	}
	cause := err.Error()
	if selection, ok := errors.AsType[topology.ServerSelectionError](err); ok {
		cause = "no primary answered in time; directConnection=true reads from one member, whatever its state"
		for _, server := range selection.Desc.Servers {
			if server.LastError != nil {
				cause = server.LastError.Error()
			}
		}
	}
	return fail("connection", exitTrouble, "cannot reach MongoDB at %s: %s", at, cause)
}

func disconnect(client *mongo.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	_ = client.Disconnect(ctx) // the answer is already given
}

// serverTime reads the clock that expires records and leases, and says how long that took.
func serverTime(ctx context.Context, db *mongo.Database) (now time.Time, took time.Duration, err error) {
	var hello struct {
		LocalTime time.Time `bson:"localTime"`
	}
	asked := time.Now()
	err = db.RunCommand(ctx, bson.D{{Key: "hello", Value: 1}}).Decode(&hello)
	return hello.LocalTime.UTC(), time.Since(asked), err
}
