package outbox

import "sync"

// maxWakeups bounds the streams that are known to have news. The sweep finds the rest.
const maxWakeups = 100_000

// wakeups is a queue of the streams that may have rows to read, each in it once.
type wakeups struct {
	ring chan struct{}

	mu      sync.Mutex
	streams []string
	queued  map[string]bool
}

func newWakeups() *wakeups {
	return &wakeups{ring: make(chan struct{}, 1), queued: map[string]bool{}}
}

// add never blocks, since commits call it.
func (w *wakeups) add(stream string) {
	w.mu.Lock()
	if !w.queued[stream] && len(w.streams) < maxWakeups {
		w.queued[stream], w.streams = true, append(w.streams, stream)
	}
	w.mu.Unlock()
	w.signal()
}

func (w *wakeups) signal() {
	select {
	case w.ring <- struct{}{}:
	default:
	}
}

// take removes up to limit streams, those that have waited longest.
func (w *wakeups) take(limit int) []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	count := min(limit, len(w.streams))
	taken := w.streams[:count:count]
	w.streams = w.streams[count:]
	for _, stream := range taken {
		delete(w.queued, stream)
	}
	return taken
}
