package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// Event is what a call emitted.
type Event struct {
	// ID is the same on every delivery, and no other event has it.
	ID string
	// Label is the source and the name given to [Emit], such as "tea.pots.charged".
	Label string
	// Source is the id of the component, or the collection of the box, that emitted the event.
	Source string
	// Stream is shared by the events of one Source that keep their order. Use it as a partition key.
	Stream string
	// Entry is what the event is about, if anything, and Version its VERSION after the call, if that changed it.
	// For a key given to EmitFor in a Once callback, Version rises with each call, not always by one.
	Entry   string
	Version int64
	Payload json.RawMessage
	At      time.Time

	// Hops counts the calls that led to the one which emitted the event.
	Hops int
	// Traceparent and Tracestate are W3C trace context.
	Traceparent, Tracestate string
	// Served is what [Failure.Served] said on the last attempt.
	Served []string
}

// Publisher takes events from a [Relay].
type Publisher interface {
	// Publish returns nil once the event can no longer be lost, and returns soon
	// after ctx ends. It is called from many goroutines, but for a stream only
	// after it has returned nil for the event before.
	//
	// Wrap [ErrUnavailable] in any error that is not the event's own fault.
	Publish(ctx context.Context, event Event) error
}

// PublisherFunc makes a function a [Publisher].
type PublisherFunc func(ctx context.Context, event Event) error

// Publish calls f.
func (f PublisherFunc) Publish(ctx context.Context, event Event) error { return f(ctx, event) }

// What a publisher tells the relay. Any other error counts as a failed attempt.
var (
	// ErrUnavailable means that the destination is down. The event is tried for as long as that lasts, and never parked for it.
	ErrUnavailable = errors.New("the destination is unavailable")

	// ErrUnroutable means that nobody receives the event's label. It counts as a failed attempt, unless the label is in [Config.Optional].
	ErrUnroutable = errors.New("nobody receives the event")

	// ErrRejected means that another attempt would end the same way. The event is parked at once.
	ErrRejected = errors.New("the event was rejected")
)

// Failure is the error of a publisher with several destinations, of which some
// took the event. Later attempts get them in [Event.Served], so that an event
// retried long afterwards can skip those that have forgotten its id.
type Failure struct {
	Err    error
	Served []string
}

func (f *Failure) Error() string { return f.Err.Error() }

func (f *Failure) Unwrap() error { return f.Err }
