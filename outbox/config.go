package outbox

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/oncebox/oncebox/manifest"
)

// Config configures a [Relay]. The zero value works.
type Config struct {
	// Retention is how long a published event is kept. Zero leaves it to
	// Context, and then it is a day. An unpublished event never expires.
	Retention time.Duration
	Context   *manifest.Context

	// Backoff holds the pause before each retry of an event that fails. When
	// they are used up, it is parked. Nil means ten retries in about five minutes.
	Backoff []time.Duration
	// Optional lists the labels that count as published when nobody receives them.
	Optional []string
	// Timeout bounds one call of the publisher. Zero means 30 seconds.
	Timeout time.Duration
	// Concurrency bounds the calls of the publisher under way. Zero means 256.
	Concurrency int

	// Lease is how long a relay that has gone quiet keeps the others waiting. Zero means 5 seconds.
	Lease time.Duration
	// Sweep is the pause between searches for events that no commit announced:
	// those due for a retry, and those that an operator freed. Zero means a second.
	Sweep time.Duration
}

const minLease = 100 * time.Millisecond

func (c Config) withDefaults() (Config, error) {
	if slices.Min(append([]time.Duration{c.Retention, c.Timeout, c.Sweep}, c.Backoff...)) < 0 || c.Concurrency < 0 {
		return c, errors.New("none of Retention, Backoff, Timeout, Concurrency and Sweep can be negative")
	}
	if c.Lease = cmp.Or(c.Lease, 5*time.Second); c.Lease < minLease {
		return c, errors.New("the Lease must be at least " + minLease.String())
	}
	if c.Context != nil {
		c.Retention = cmp.Or(c.Retention, c.Context.OutboxRetention)
	}
	c.Retention = cmp.Or(c.Retention, 24*time.Hour)
	c.Timeout = cmp.Or(c.Timeout, 30*time.Second)
	c.Concurrency = cmp.Or(c.Concurrency, 256)
	c.Sweep = cmp.Or(c.Sweep, time.Second)
	if c.Backoff == nil {
		const s = time.Second
		c.Backoff = []time.Duration{s, 2 * s, 4 * s, 8 * s, 15 * s, 30 * s, 60 * s, 60 * s, 60 * s, 60 * s}
	}
	c.Backoff, c.Optional = slices.Clone(c.Backoff), slices.Clone(c.Optional)
	return c, nil
}
