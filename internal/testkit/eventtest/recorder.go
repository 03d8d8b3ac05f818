package eventtest

import (
	"context"
	"slices"
	"sync"

	"github.com/oncebox/oncebox/outbox"
)

// Recorder is a publisher that keeps what it takes. The zero value takes everything.
type Recorder struct {
	// Check, if set, may hold an event up or fail it.
	Check func(context.Context, outbox.Event) error

	mu     sync.Mutex
	events []outbox.Event
}

// Publish implements outbox.Publisher.
func (r *Recorder) Publish(ctx context.Context, event outbox.Event) error {
	if r.Check != nil {
		if err := r.Check(ctx, event); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
	return nil
}

// Events returns what was taken, in order.
func (r *Recorder) Events() []outbox.Event {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.events)
}

// Versions returns those of an entry's events, in the order taken.
func (r *Recorder) Versions(entry string) (versions []int) {
	for _, event := range r.Events() {
		if event.Entry == entry {
			versions = append(versions, int(event.Version))
		}
	}
	return versions
}
