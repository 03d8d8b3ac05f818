package outbox

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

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
	// calls maps a weak pointer to each draft that has emitted to its *emitter.
	calls sync.Map
	// listeners holds the *wakeups of each relay at work.
	listeners sync.Map
}

type emitter struct {
	stream  string
	emitted atomic.Int64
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

// place returns the call's own stream and the event's position in the call.
func (l *localState) place(draft *commit.Draft, id string) (stream string, position int64) {
	key := weak.Make(draft)
	value, known := l.calls.LoadOrStore(key, &emitter{stream: event.CallStream(id)})
	if !known {
		runtime.AddCleanup(draft, l.calls.Delete, any(key))
	}
	call := value.(*emitter)
	return call.stream, call.emitted.Add(1) - 1
}

func (l *localState) wake(stream string) {
	for listener := range l.listeners.Range {
		listener.(*wakeups).add(stream)
	}
}
