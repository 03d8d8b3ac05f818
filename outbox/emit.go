// Package outbox tells other services what happened. [Emit] commits an event
// with the call's state and record, or not at all. A [Relay] then hands it to a
// [Publisher]: at least once, always under one id, and in order for each entry.
package outbox

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/record"
)

const (
	// MaxPayload bounds an event's JSON, under the 16 MiB that RabbitMQ takes by default.
	MaxPayload = call.MaxPayload
	// MaxLabel bounds the bytes of an event's label, which is its routing key in AMQP.
	MaxLabel = 255
)

var (
	// ErrNoCall means that Emit was not given the context of a running handler
	// that commits, or of a running Once callback. Fix the code.
	ErrNoCall = call.ErrNoCall

	// ErrInvalidEvent means that an event's name, entry or payload cannot be sent; the message says why. Fix the code.
	ErrInvalidEvent = errors.New("invalid event")
)

// Emit adds an event to the commit of the handler or Once callback that ctx
// belongs to. It needs no set-up and sends nothing itself. The payload is
// encoded as JSON at once.
//
// The event keeps its place among those of the entry that the call changes, the
// first if there are several. If the call changes none, it keeps its place
// among the events of the call.
func Emit(ctx context.Context, name string, payload any) error {
	return emit(ctx, "", name, payload)
}

// EmitFor is [Emit] for an event about a named entry.
//
// In a Once callback the name is a key of your choice, such as an order's id.
// The events of one key are published in the order in which their calls committed.
//
// In a manifest's handler, the event keeps its place among those of that entry if
// the call changes it. Otherwise it keeps its place among the call's, and the name
// only tells receivers what the event is about.
func EmitFor(ctx context.Context, entry, name string, payload any) error {
	if entry == "" || record.CheckKey("", entry) != nil {
		return fmt.Errorf("emit %.200q: %w: an entry's id is 1 to %d bytes of UTF-8", name, ErrInvalidEvent, record.MaxKey)
	}
	return emit(ctx, entry, name, payload)
}

func emit(ctx context.Context, entry, name string, payload any) error {
	run, err := call.RunOf(ctx)
	if err == nil {
		err = join(ctx, run, entry, name, payload)
	}
	if err != nil {
		return fmt.Errorf("emit %.200q: %w", name, err)
	}
	return nil
}

func join(ctx context.Context, run *call.Run, entry, name string, payload any) error {
	label, err := label(run.Service.Source, name)
	if err != nil {
		return err
	}
	text, err := encode(payload)
	if err != nil {
		return err
	}
	row, err := run.NewEvent(ctx, entry, label, text)
	if err != nil {
		return err
	}
	return run.Emit(ctx, row)
}

func label(source, name string) (string, error) {
	unfit := func(r rune) bool { return r == '*' || r == '#' || unicode.IsSpace(r) || !unicode.IsPrint(r) }
	if name == "" || !utf8.ValidString(name) || strings.ContainsFunc(name, unfit) {
		return "", fmt.Errorf("%w: a name is printable UTF-8, not empty, with no space, * or #", ErrInvalidEvent)
	}
	label := source + "." + name
	if len(label) > MaxLabel {
		return "", fmt.Errorf("%w: the label takes %d bytes, and the limit is %d", ErrInvalidEvent, len(label), MaxLabel)
	}
	return label, nil
}

func encode(payload any) (string, error) {
	text, err := json.Marshal(payload)
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: the payload is not JSON: %w", ErrInvalidEvent, err)
	case !utf8.Valid(text):
		return "", fmt.Errorf("%w: the payload is not valid UTF-8", ErrInvalidEvent)
	}
	return string(text), nil
}
