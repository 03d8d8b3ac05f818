package wire

import (
	"context"
	"maps"
	"sync"

	"go.mongodb.org/mongo-driver/v2/event"
)

// Counter counts the commands that clients send, retries included and the driver's own heartbeats not.
// It needs no proxy. The zero value is ready.
type Counter struct {
	mu     sync.Mutex
	counts map[string]int
}

// Monitor returns the value for a client's SetMonitor option. Several clients may share a Counter.
func (c *Counter) Monitor() *event.CommandMonitor {
	return &event.CommandMonitor{Started: func(_ context.Context, e *event.CommandStartedEvent) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.counts == nil {
			c.counts = map[string]int{}
		}
		c.counts[e.CommandName]++
	}}
}

// Counts returns how often each command was sent since the last Reset.
func (c *Counter) Counts() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.counts)
}

// Total is the sum of Counts.
func (c *Counter) Total() int {
	total := 0
	for _, count := range c.Counts() {
		total += count
	}
	return total
}

// Reset starts again from zero.
func (c *Counter) Reset() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.counts)
}
