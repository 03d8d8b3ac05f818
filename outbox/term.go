package outbox

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/oncebox/oncebox/internal/background"
	"github.com/oncebox/oncebox/internal/event"
)

// A relay reads no more while it has this much in hand, whatever the backlog.
const (
	maxBytesInHand   = 16 << 20
	maxStreamsInHand = 4096
	// maxBytesOfStream keeps the backlog behind one slow event from taking all the room.
	maxBytesOfStream = maxBytesInHand / 4
)

// term is a relay's work under one lease. One goroutine reads pages (read.go) and
// marks what was sent (mark.go); each stream in hand has a goroutine that publishes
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
	// held streams start with a failed event, and are left to the sweep. Their wake-ups are ignored, as each would read a page for nothing.
	held   map[string]bool
	sweep  sweep
	outage outage

	published    int
	firstFailure error
}

func (r *Relay) newTerm(l *lease, single bool) *term {
	t := &term{
		Relay: r, lease: l, single: single, pages: r.store, woken: newWakeups(),
		slots: make(chan struct{}, r.config.Concurrency), inHand: map[string]bool{}, held: map[string]bool{},
	}
	if r.service.Store.Sharded() {
		t.pages = r.store.Snapshot()
	}
	return t
}

// work relays while it is wanted and has the lease, then marks what it has sent. life cuts that short too.
func (t *term) work(life, wanted context.Context) error {
	wanted, finish := context.WithCancel(wanted)
	var watcher sync.WaitGroup
	if !t.single {
		defer t.service.Outbox.Listen(t.woken.add)()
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
			t.service.Log.Warn().Err(err).Msg("other instances' events wait for the sweep until the change stream is back")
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
		if t.bytes < maxBytesInHand && len(t.inHand) < maxStreamsInHand {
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
