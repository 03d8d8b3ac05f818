package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/mongostore"
)

const (
	maxMarks = 5000

	firstOutagePause   = 50 * time.Millisecond
	longestOutagePause = time.Second
)

// reports is what the senders have done since the last marks.
type reports struct {
	sent    []string
	endings []ending
	// bytes are no longer in hand.
	bytes int
}

// ending is how a sender left its stream.
type ending struct {
	stream string
	failed event.Row
	err    error
}

func (t *term) report(add func(*reports)) {
	t.mu.Lock()
	add(&t.reports)
	t.mu.Unlock()
	t.woken.signal()
}

// mark stores what the senders reported, and frees the streams that they left.
func (t *term) mark(ctx context.Context) (progress bool, err error) {
	t.mu.Lock()
	done := t.reports
	t.reports = reports{}
	t.mu.Unlock()

	for ids := range slices.Chunk(done.sent, maxMarks) {
		expires := t.service.Now().Add(t.config.Retention)
		if err := mongostore.Persist(ctx, func(ctx context.Context) error { return t.store.MarkPublished(ctx, ids, expires) }); err != nil {
			return false, fmt.Errorf("mark events as published: %w", err)
		}
		t.published += len(ids)
		t.outage = outage{}
	}
	var failed, served []event.Row
	for _, end := range done.endings {
		again := t.inHand[end.stream]
		delete(t.inHand, end.stream)
		if partial, ok := errors.AsType[*Failure](end.err); ok && !slices.Equal(partial.Served, end.failed.Served) {
			served = append(served, event.Row{ID: end.failed.ID, Served: partial.Served})
		}
		switch {
		case errors.Is(end.err, ErrUnavailable):
			// Only the sweep slows down: other streams may be for a destination that is up.
			if resume := t.outage.note(end.err); resume.After(t.sweep.due) {
				t.sweep.due = resume
			}
			t.hold(end.stream)
		case end.err != nil:
			failed = append(failed, t.afterFailure(end.failed, end.err))
			t.hold(end.stream)
		case again:
			t.woken.add(end.stream)
		}
	}
	if len(failed)+len(served) > 0 {
		if err := mongostore.Persist(ctx, func(ctx context.Context) error { return t.store.MarkFailed(ctx, served, failed) }); err != nil {
			return false, fmt.Errorf("mark events as failed: %w", err)
		}
	}
	t.bytes -= done.bytes
	return len(done.sent)+len(done.endings) > 0, nil
}

// afterFailure returns the row as it backs off or is parked. The cause goes
// into the row but not the log, since it may quote the payload.
func (t *term) afterFailure(row event.Row, cause error) event.Row {
	if t.firstFailure == nil {
		t.firstFailure = fmt.Errorf("publish %s %s: %w", row.Label, row.EventID(), cause)
	}
	log, message := t.service.Log.Warn, "an event failed, and will be tried again"
	if row.Attempts >= len(t.config.Backoff) || errors.Is(cause, ErrRejected) {
		row.Parked, log, message = t.service.Now(), t.service.Log.Error, "an event is parked, and holds back its stream until an operator retries or abandons it"
	} else {
		row.Due = t.service.Now().Add(t.config.Backoff[max(row.Attempts, 0)])
	}
	row.Attempts, row.Error = row.Attempts+1, cause.Error()
	log().Str("event", row.EventID()).Str("label", row.Label).Int("attempts", row.Attempts).Msg(message)
	return row
}

// outage paces a relay whose publisher has taken nothing since it said that it was unavailable.
type outage struct {
	cause       error
	began, last time.Time
}

func (o *outage) note(cause error) (resume time.Time) {
	if o.last = time.Now(); o.cause == nil {
		o.began = o.last
	}
	o.cause = cause
	return o.last.Add(min(max(o.last.Sub(o.began), firstOutagePause), longestOutagePause))
}

// lasted reports whether it is time to let another instance try: it may still reach the destination.
func (o *outage) lasted(limit time.Duration) bool { return o.last.Sub(o.began) > limit }
