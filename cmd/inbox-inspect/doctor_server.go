package main

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/mongostore"
)

// maxSkew is far above what NTP leaves, and far below the shortest window.
const maxSkew = 5 * time.Second

func (e *examination) transactions(ctx context.Context) (f finding, err error) {
	switch e.sharded, err = mongostore.Probe(ctx, e.db.Client()); {
	case errors.Is(err, inbox.ErrNoTransactions):
		return refusal(err), nil
	case e.sharded:
		return pass("available: a sharded cluster"), err
	}
	return pass("available: a replica set"), err
}

func (e *examination) clock(ctx context.Context) (finding, error) {
	server, took, err := serverTime(ctx, e.db.Database)
	// The server read its clock at some point of the round trip.
	ahead := time.Until(server) + took/2
	if ahead.Abs()-took/2 <= maxSkew {
		return pass("this host and the server agree within %s", span(maxSkew)), err
	}
	side := "behind"
	if ahead > 0 {
		side = "ahead of"
	}
	return flaw("run NTP on this host and on every member", "the server's clock is %s %s this host's", span(ahead.Round(time.Second)), side), err
}

func (e *examination) ttlMonitor(ctx context.Context) (finding, error) {
	if e.sharded {
		return finding{Status: skipped, Message: "each shard has its own; the expiry checks tell whether they work"}, nil
	}
	var monitor struct {
		Enabled bool `bson:"ttlMonitorEnabled"`
	}
	err := e.db.Client().Database("admin").RunCommand(ctx, bson.D{{Key: "getParameter", Value: 1}, {Key: "ttlMonitorEnabled", Value: 1}}).Decode(&monitor)
	switch {
	case err != nil && !mongostore.Temporary(err):
		// Hosted servers refuse with codes of their own.
		return finding{Status: skipped, Message: "this user may not ask (it takes getParameter, as in clusterMonitor); the expiry checks tell whether it works"}, nil
	case !monitor.Enabled:
		return flaw("on every member, run db.adminCommand({setParameter: 1, ttlMonitorEnabled: true})", "switched off, so nothing expires"), err
	}
	return pass("on"), nil
}
