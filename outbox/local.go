package outbox

import (
	"context"
	"sync"
	"time"

	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/event"
)

// creationWait is how long the first events wait for their collection. After
// that their transaction may create it, and then the first relay adds the indexes.
const creationWait = 2 * time.Second

// localState is what the emitters and relays of one engine share.
type localState struct {
	creation sync.Once
	created  <-chan struct{}
	// listeners holds the *wakeups of each relay at work.
	listeners sync.Map
}

// awaitCollection creates the outbox on first need. It does so outside the
// caller's transaction, and outlives a caller who gives up.
func (l *localState) awaitCollection(ctx context.Context, engine *commit.Engine) {
	l.creation.Do(func() {
		wait, end := context.WithTimeout(context.Background(), creationWait)
		l.created = wait.Done()
		engine.Go(func(ctx context.Context) {
			defer end()
			if err := commit.Persist(ctx, storeOf(engine).CreateIfMissing); err != nil {
				engine.Log.Warn().Err(err).Msg("left the outbox for its first commit to create")
			}
		})
	})
	select {
	case <-l.created:
	case <-ctx.Done():
	}
}

func storeOf(engine *commit.Engine) event.Store {
	return event.Open(engine.Database(), engine.Name+event.Suffix)
}

func (l *localState) wake(stream string) {
	for listener := range l.listeners.Range {
		listener.(*wakeups).add(stream)
	}
}
