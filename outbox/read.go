package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/mongostore"
)

// restPerWaste keeps sweeps over a large held backlog to a fifth of the relay's time.
const restPerWaste = 4

// sweep is a walk through every stream of the outbox.
type sweep struct {
	after string
	// due is when its next page may be read.
	due time.Time
	// wasted is the time spent on pages with nothing to publish.
	wasted time.Duration
	ended  bool
}

// read takes up a page of woken streams and a page of the sweep, so that neither starves the other.
func (t *term) read(life, wanted context.Context) (progress bool, err error) {
	woken := t.woken.take(event.PageSize)
	progress = len(woken) > 0
	if woken = slices.DeleteFunc(woken, t.postpone); len(woken) > 0 {
		err = t.readWoken(life, wanted, woken)
	}
	if err != nil || time.Now().Before(t.sweep.due) || t.single && t.sweep.ended {
		return progress, err
	}
	return true, t.readSweep(life, wanted)
}

func (t *term) readWoken(life, wanted context.Context, streams []string) error {
	var page event.Page
	err := mongostore.Persist(wanted, func(ctx context.Context) (err error) {
		page, err = t.pages.PageOf(ctx, streams)
		return err
	})
	last := t.takeUp(life, wanted, page)
	for _, stream := range streams {
		if page.Cut && stream > last {
			t.woken.add(stream)
		}
	}
	return err
}

func (t *term) readSweep(life, wanted context.Context) error {
	var page event.Page
	var began time.Time
	err := mongostore.Persist(wanted, func(ctx context.Context) (err error) {
		began = time.Now()
		page, err = t.pages.PageAfter(ctx, t.sweep.after)
		return err
	})
	before := len(t.inHand)
	if t.sweep.after = t.takeUp(life, wanted, page); len(t.inHand) == before {
		t.sweep.wasted += time.Since(began)
	}
	if !page.Cut {
		t.sweep = sweep{due: time.Now().Add(max(t.config.Sweep, restPerWaste*t.sweep.wasted)), ended: true}
	}
	return err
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
	now := t.service.Now()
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
		taken := share(rows)
		t.inHand[stream] = cut || taken < len(rows)
		rows = slices.Clone(rows[:taken]) // or a slow stream would keep its whole page alive
		t.bytes += sizeOf(rows)
		t.senders.Go(func() { t.send(life, wanted, rows) })
	}
	return stream
}

// share is how many of a stream's rows to take in hand. One that has failed before may well again, so it goes alone.
func share(rows []event.Row) int {
	taken := 1
	for bytes := rows[0].Size(); taken < len(rows) && rows[0].Attempts == 0; taken++ {
		if bytes += rows[taken].Size(); bytes > maxBytesOfStream {
			break
		}
	}
	return taken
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
