package call

import (
	"context"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// duplicates makes the copies of a call in one process wait for the first. The zero value is ready.
type duplicates struct {
	mu      sync.Mutex
	running map[string]*leader
}

type leader struct {
	done   chan struct{} // made by the first duplicate, as most calls have none
	record bson.Raw
}

// merge runs lead, unless a duplicate is running. It then returns the durable record
// that that one's lead returned. If that had none, its failure is its own, and
// one of those waiting leads next.
func (d *duplicates) merge(ctx context.Context, id string, lead func() bson.Raw) (shared bson.Raw, err error) {
	for {
		d.mu.Lock()
		first := d.running[id]
		if first == nil {
			break
		}
		if first.done == nil {
			first.done = make(chan struct{})
		}
		d.mu.Unlock()
		select {
		case <-first.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if first.record != nil {
			return first.record, nil
		}
	}
	if d.running == nil {
		d.running = map[string]*leader{}
	}
	own := new(leader)
	d.running[id] = own
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		delete(d.running, id)
		if own.done != nil {
			close(own.done)
		}
	}()
	own.record = lead()
	return nil, nil
}
