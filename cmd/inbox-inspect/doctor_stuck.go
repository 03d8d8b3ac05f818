package main

import (
	"context"
	"time"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/mongostore"
)

// maxUnrelayed is long enough for a service to restart.
const maxUnrelayed = time.Minute

func (e *examination) examineOutbox(ctx context.Context, outbox collection) {
	e.check("ttl-index", outbox.Name(), func() (finding, error) {
		indexes, err := mongostore.Indexes(ctx, outbox.Collection)
		if unfit := event.CheckIndexes(outbox.Name(), indexes); unfit != nil {
			return refusal(unfit), nil
		}
		return pass("none removes an unpublished event"), err
	})
	e.check("shard-key", outbox.Name(), func() (finding, error) { return e.shardKey(ctx, outbox) })
	e.check("events", outbox.Name(), func() (finding, error) {
		s, err := countOutbox(ctx, outbox)
		switch {
		case s.Parked > 0:
			return flaw("see inbox-inspect outbox list, then retry or abandon", "%s parked", count(s.Parked, "event")), err
		case s.Backlog > 0 && s.Relay == noRelay && e.Now.Sub(s.oldest) > maxUnrelayed:
			return flaw("start a relay in the service", "no relay is running, and an event has waited %s", age(s.oldest, e.Now)), err
		}
		return pass("none parked, %d to be published", s.Backlog), err
	})
}

func (e *examination) examineRuns(ctx context.Context, records collection) {
	e.check("shard-key", records.Name(), func() (finding, error) { return e.shardKey(ctx, records) })
	e.check("runs", records.Name(), func() (finding, error) {
		s, err := countRuns(ctx, records)
		if s.NeedOperator > 0 {
			return flaw("see inbox-inspect runs list, then retry or abandon", "%s waiting for an operator", count(s.NeedOperator, "run")), err
		}
		return pass("none needs an operator, %d unfinished", s.Unfinished), err
	})
}
