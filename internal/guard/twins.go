package guard

import (
	"context"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Twins makes the copies of a call in one process wait for the first. The zero value is ready.
type Twins struct {
	mu      sync.Mutex
	flights map[string]*flight
}

type flight struct {
	landed chan struct{} // made by the first twin, as most calls have none
	record bson.Raw
}

// Do runs lead, unless a twin is running. It then returns the durable record
// that the twin's lead returned. If that had none, its failure is its own, and
// one of those waiting leads next.
func (t *Twins) Do(ctx context.Context, id string, lead func() bson.Raw) (shared bson.Raw, err error) {
	for {
		t.mu.Lock()
		first := t.flights[id]
		if first == nil {
			break
		}
		if first.landed == nil {
			first.landed = make(chan struct{})
		}
		t.mu.Unlock()
		select {
		case <-first.landed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if first.record != nil {
			return first.record, nil
		}
	}
	if t.flights == nil {
		t.flights = map[string]*flight{}
	}
	own := new(flight)
	t.flights[id] = own
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.flights, id)
		if own.landed != nil {
			close(own.landed)
		}
	}()
	own.record = lead()
	return nil, nil
}
