package main

import (
	"context"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/oncebox/oncebox/internal/mongostore"
)

type outboxStats struct {
	origin
	// Backlog counts every unpublished event, the parked ones too.
	Backlog int64  `json:"backlog"`
	Parked  int64  `json:"parked"`
	Oldest  string `json:"oldest,omitempty"`
	// Relay is "running", "none", or "unknown" to a user who may not read the leases.
	Relay string `json:"relay"`

	oldest time.Time
}

const noRelay = "none"

func countOutbox(ctx context.Context, outbox collection) (outboxStats, error) {
	backlog, err := outbox.events().Backlog(ctx)
	s := outboxStats{outbox.origin(), backlog.Pending, backlog.Parked, jsonTime(backlog.Oldest), noRelay, backlog.Oldest}
	if err != nil {
		return s, err
	}
	relayed, err := outbox.events().Relayed(ctx)
	if mongostore.HasCode(err, codeUnauthorized) {
		s.Relay, err = "unknown", nil
	} else if relayed {
		s.Relay = "running"
	}
	return s, err
}

func (s stats) printOutboxes(out *screen) {
	if len(s.Outboxes) == 0 {
		return
	}
	out.blank()
	rows := out.table("", column{title: "OUTBOX", yields: shrinks}, column{title: "BACKLOG", right: true}, column{title: "PARKED", right: true},
		column{title: "OLDEST"}, column{title: "RELAY"})
	for _, o := range s.Outboxes {
		rows.row(o.Collection, humanize.Comma(o.Backlog), humanize.Comma(o.Parked), relative(o.oldest, s.Now), o.Relay)
	}
	rows.end()
}
