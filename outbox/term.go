package outbox

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/oncebox/oncebox/internal/background"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/event"
)

// A relay reads no more while it has this much in hand, whatever the backlog.
const (
	maxBytesInHand   = 16 << 20
	maxStreamsInHand = 4096
)

// term is a relay's work under one lease. One goroutine reads pages and marks
// what was sent (mark.go); each stream in hand has a goroutine that publishes
// it (send.go). A stream is read again only after its marks are durable.
type term struct {
	*Relay
	lease *lease
	// single ends the term after one sweep.
	single bool
	pages  event.Store
	woken  *wakeups
	slots  chan struct{}

	senders sync.WaitGroup
	mu      sync.Mutex
	reports reports

	// inHand says, for each stream being published, whether it must be read again afterwards.
	inHand map[string]bool
	bytes  int
	// held streams start with a failed event. Their wake-ups are ignored, as each would read a page for nothing.
	held  map[string]bool
	sweep struct {
		after string
		due   time.Time
		ended bool
	}
	outage outage

	published    int
	firstFailure error
}

func (r *Relay) newTerm(l *lease, single bool) *term {
	t := &term{
		Relay: r, lease: l, single: single, pages: r.store, woken: newWakeups(),
		slots: make(chan struct{}, r.config.Concurrency), inHand: map[string]bool{}, held: map[string]bool{},
	}
	if r.engine.Sharded() {
		t.pages = r.store.Snapshot()
	}
	return t
}

// work relays while it is wanted and has the lease, then marks what it has sent. life cuts that short too.
func (t *term) work(life, wanted context.Context) error {
	wanted, finish := context.WithCancel(wanted)
	var watcher sync.WaitGroup
	if !t.single {
		listeners := &commit.Attached[localState](t.engine).listeners
		listeners.Store(t.woken, nil)
		defer listeners.Delete(t.woken)
		watcher.Go(func() { t.watch(wanted) })
	}
	err := t.loop(life, wanted)
	finish()
	t.senders.Wait()
	watcher.Wait()
	_, marking := t.mark(life)
	return errors.Join(err, marking)
}

// watch hears the commits of other instances. Without it they wait for the sweep.
func (t *term) watch(ctx context.Context) {
	for pause := t.config.Sweep; ; pause = min(2*pause, time.Minute) {
		if err := t.store.Watch(ctx, t.woken.add); ctx.Err() == nil {
			t.engine.Log.Warn().Err(err).Msg("other instances' events wait for the sweep until the change stream is back")
		}
		if !background.Sleep(ctx, pause) {
			return
		}
	}
}

func (t *term) loop(life, wanted context.Context) error {
	for wanted.Err() == nil {
		if !t.lease.valid() {
			return errLeaseLost
		}
		marked, err := t.mark(life)
		if err != nil {
			return err
		}
		if t.outage.lasted(t.config.Lease) || t.single && t.outage.cause != nil {
			return t.outage.cause
		}
		pause, read := t.config.Lease/beatsPerLease, false
		switch {
		case time.Now().Before(t.outage.resume):
			pause = time.Until(t.outage.resume)
		case t.bytes < maxBytesInHand && len(t.inHand) < maxStreamsInHand:
			if read, err = t.read(life, wanted); err != nil && wanted.Err() == nil {
				return err
			}
			if !t.single {
				pause = min(pause, time.Until(t.sweep.due))
			}
		}
		if marked || read {
			continue
		}
		if t.single && t.sweep.ended && len(t.inHand) == 0 {
			return nil
		}
		select {
		case <-t.woken.ring:
		case <-time.After(pause):
		case <-wanted.Done():
		}
	}
	return nil
}

// read takes up a page of woken streams and a page of the sweep, so that neither starves the other.
func (t *term) read(life, wanted context.Context) (progress bool, err error) {
	var page event.Page
	woken := t.woken.take(event.PageSize)
	progress = len(woken) > 0
	if woken = slices.DeleteFunc(woken, t.postpone); len(woken) > 0 {
		err = commit.Persist(wanted, func(ctx context.Context) (err error) {
			page, err = t.pages.PageOf(ctx, woken)
			return err
		})
		last := t.takeUp(life, wanted, page)
		for _, stream := range woken {
			if page.Cut && stream > last {
				t.woken.add(stream)
			}
		}
	}
	if err != nil || time.Now().Before(t.sweep.due) || t.single && t.sweep.ended {
		return progress, err
	}
	err = commit.Persist(wanted, func(ctx context.Context) (err error) {
		page, err = t.pages.PageAfter(ctx, t.sweep.after)
		return err
	})
	if t.sweep.after = t.takeUp(life, wanted, page); !page.Cut {
		t.sweep.after, t.sweep.due, t.sweep.ended = "", time.Now().Add(t.config.Sweep), true
	}
	return true, err
}

// postpone reports whether a stream cannot be taken up now. One in hand is read again when it is done.
func (t *term) postpone(stream string) bool {
	_, busy := t.inHand[stream]
	if busy {
		t.inHand[stream] = true
	}
	return busy || t.held[stream]
}

// takeUp starts publishing each stream of a page that is free to go, and returns the last stream.
func (t *term) takeUp(life, wanted context.Context, page event.Page) (stream string) {
	now := t.engine.Now()
	for rest := page.Rows; len(rest) > 0; {
		stream = rest[0].Stream
		length := 1
		for length < len(rest) && rest[length].Stream == stream {
			length++
		}
		rows := rest[:length]
		rest = rest[length:]
		cut := page.Cut && len(rest) == 0
		if _, busy := t.inHand[stream]; busy {
			t.inHand[stream] = t.inHand[stream] || cut
			continue
		}
		if at := slices.IndexFunc(rows, func(row event.Row) bool { return row.Held(now) }); at == 0 {
			t.hold(stream)
			continue
		} else if at > 0 {
			rows = rows[:at]
		}
		delete(t.held, stream)
		t.inHand[stream] = cut
		rows = slices.Clone(rows) // or a slow stream would keep its whole page alive
		t.bytes += sizeOf(rows)
		t.senders.Go(func() { t.send(life, wanted, rows) })
	}
	return stream
}

// hold remembers a held stream, unless too many are: it only saves reads.
func (t *term) hold(stream string) {
	if len(t.held) < maxWakeups {
		t.held[stream] = true
	}
}

func sizeOf(rows []event.Row) (bytes int) {
	for i := range rows {
		bytes += rows[i].Size()
	}
	return bytes
}
