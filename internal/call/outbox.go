package call

import (
	"context"
	"sync"
	"time"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/mongostore"
)

// creationWait is how long the first events wait for their collection. After
// that their transaction may create it, and then the first relay adds the indexes.
const creationWait = 2 * time.Second

// Outbox is what the emitters and the relays of one service share.
type Outbox struct {
	service  *Service
	creation sync.Once
	created  <-chan struct{}
	// listeners holds a *func(stream string) for each relay at work.
	listeners sync.Map
}

// Service is the one whose events these are.
func (o *Outbox) Service() *Service { return o.service }

// Rows opens the outbox's collection.
func (o *Outbox) Rows() event.Store {
	return event.Open(o.service.Store.Database(), o.service.Collection+event.Suffix)
}

// Listen has wake called with the stream of each event that this process commits, until stop. wake must not block.
func (o *Outbox) Listen(wake func(stream string)) (stop func()) {
	o.listeners.Store(&wake, nil)
	return func() { o.listeners.Delete(&wake) }
}

func (o *Outbox) announce(streams []string) {
	for listener := range o.listeners.Range {
		for _, stream := range streams {
			(*listener.(*func(string)))(stream)
		}
	}
}

// awaitCollection creates the outbox on first need. It does so outside the
// caller's transaction, and outlives a caller who gives up.
func (o *Outbox) awaitCollection(ctx context.Context) {
	o.creation.Do(func() {
		wait, end := context.WithTimeout(context.Background(), creationWait)
		o.created = wait.Done()
		o.service.Tasks.Go(func(ctx context.Context) {
			defer end()
			if err := mongostore.Persist(ctx, o.Rows().CreateIfMissing); err != nil {
				o.service.Log.Warn().Err(err).Msg("left the outbox for its first commit to create")
			}
		})
	})
	select {
	case <-o.created:
	case <-ctx.Done():
	}
}
