package receiver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
	"github.com/oncebox/oncebox/step"
)

const pingLimit = 2 * time.Second

// Deliver calls the receiver of an event with its payload as the input, and
// returns nil once the call has committed, now or on an earlier delivery. The
// call's identity is chain.Of(the event's id, the operation's full name).
//
// An error that wraps outbox.ErrUnavailable is not the event's fault. One that
// wraps outbox.ErrRejected or outbox.ErrUnroutable would only come again. Any
// other is worth a few retries.
func (s *Set) Deliver(ctx context.Context, event outbox.Event) error {
	r, known := s.routes[event.Label]
	switch {
	case !known:
		return fmt.Errorf("%w: %s has no receiver for %.255q", outbox.ErrUnroutable, s.name, event.Label)
	case event.ID == "":
		return fmt.Errorf("%w: it has no id, so a repeat could not be told from it", outbox.ErrRejected)
	}
	request := operation.Request{ID: chain.Of(event.ID, r.operation.FullName())}
	event.Payload = codec.TrimJSON(event.Payload)
	var err error
	if request.Entry, err = r.entryOf(event); err != nil {
		return fmt.Errorf("%w: find the entry of %s: %w", outbox.ErrRejected, r.operation.FullName(), err)
	}
	// The event stands for the call that emitted it, so a loop of events ends as a loop of calls does.
	ctx = lineage.Serve(ctx, &lineage.Invocation{Operation: event.Label, Hops: min(max(event.Hops, 0), chain.MaxHops)})
	_, err = r.operation.CallJSON(ctx, request, event.Payload)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) && !errors.Is(err, inbox.ErrOutcomeUnknown) && !s.storageAnswers(ctx) {
		return fmt.Errorf("%w: MongoDB does not answer: %w", outbox.ErrUnavailable, err)
	}
	return classify(err)
}

// storageAnswers tells a slow handler from a call that spent its time waiting for MongoDB.
func (s *Set) storageAnswers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingLimit)
	defer cancel()
	return s.component.Ping(ctx) == nil
}

func (r route) entryOf(event outbox.Event) (entry string, err error) {
	if r.entry == nil {
		return "", nil
	}
	defer call.Recover(new(zerolog.Nop()), "the EntryFunc", &err)
	if entry, err = r.entry(event); err == nil && entry == "" {
		err = errors.New("its id is empty")
	}
	return entry, err
}

func classify(err error) error {
	is := func(kinds ...error) bool {
		return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
	}
	_, refused := errors.AsType[*operation.Refusal](err)
	_, unstorable := errors.AsType[document.Unstorable](err)
	_, declined := errors.AsType[*step.Failure](err)
	// The error of a step wraps its provider's, which may quote a request that is otherwise kept sealed.
	for _, kind := range []error{step.ErrParked, step.ErrDiverged, step.ErrInDoubt, step.ErrMisuse} {
		if is(kind) {
			err = kind
			break
		}
	}
	switch {
	case is(inbox.ErrUnavailable, inbox.ErrStopped, inbox.ErrOverloaded):
		return fmt.Errorf("%w: %w", outbox.ErrUnavailable, err)
	case refused || declined || unstorable || is(step.ErrParked, step.ErrMisuse, operation.ErrInvalid, inbox.ErrIdentityReused, inbox.ErrTooLarge, chain.ErrLoop):
		return fmt.Errorf("%w: %w", outbox.ErrRejected, err)
	}
	return err
}
