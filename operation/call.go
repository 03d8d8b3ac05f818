package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/guard"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/internal/telemetry"
	"github.com/oncebox/oncebox/internal/turn"
)

// call is one arrival.
type call[In, Out any] struct {
	*binding
	operation *Operation[In, Out]
	request   Request
	identity  record.Call
	ids       []string
	in        In
	hold      *turn.Hold
	stepRun   *steprun.Run

	reply     inbox.Reply[Out]
	committed bool
	// record is set once the call's record is known to be durable.
	record bson.Raw
}

func (o *Operation[In, Out]) arrive(ctx context.Context, request Request, input func() (In, error)) (inbox.Reply[Out], error) {
	c := &call[In, Out]{binding: o.binding, operation: o, request: request}
	ctx, measured := c.telemetry.Begin(ctx, c.fullName)
	err := c.admit(ctx, input)
	outcome := c.outcome(err)
	measured.End(ctx, c.identity.ID, request.Entry, outcome)
	c.logOutcome(outcome, err)
	if err != nil {
		return inbox.Reply[Out]{}, leaving(err)
	}
	return c.reply, nil
}

func (c *call[In, Out]) admit(ctx context.Context, input func() (In, error)) (err error) {
	// Marshalers are users' code too.
	defer guard.Recover(&c.log, c.fullName, &err)
	switch {
	case c.late:
		return fmt.Errorf("%s: %w: it was bound after Start", c.fullName, guard.ErrStopped)
	case !c.started.Load():
		return fmt.Errorf("%s: %w: the component has not been started", c.fullName, guard.ErrStopped)
	}
	if err := c.identify(ctx); err != nil {
		return err
	}
	if ctx, err = c.enter(ctx); err != nil {
		return fmt.Errorf("%s: %w", c.fullName, err)
	}
	defer c.gate.Leave()

	var inputErr error
	if c.in, inputErr = input(); c.request.CompareInput && c.declared.Once {
		c.identity.Digest = "invalid"
		if inputErr == nil {
			c.identity.Digest, inputErr = c.operation.digest(&c.in)
		}
	}
	if !c.declared.Once {
		return c.lead(ctx, inputErr)
	}
	shared, waitErr := c.twins.Do(ctx, c.identity.ID, func() bson.Raw {
		err = c.lead(ctx, inputErr)
		return c.record
	})
	if shared != nil {
		return c.replay(shared)
	}
	return cmp.Or(waitErr, err)
}

// identify settles which call this is, and refuses a request that could not be one.
func (c *call[In, Out]) identify(ctx context.Context) error {
	entry := cmp.Or(c.request.Entry, strings.Join(c.request.Entries, "\x00"))
	id, err := lineage.Next(ctx, c.request.ID, lineage.Target{Operation: c.fullName, Entry: entry, Once: c.declared.Once})
	if err != nil {
		return err
	}
	c.identity = record.Call{ID: string(id), Operation: c.name, Entry: c.request.Entry}
	if c.request.resumed != nil {
		c.identity.Digest = c.request.resumed.Digest
	}
	if c.declared.Once {
		if err := c.identity.Check(); err != nil {
			return err
		}
	}
	if c.ids, err = c.request.ids(&c.declared); err != nil {
		return fmt.Errorf("%s: %w", c.fullName, err)
	}
	return nil
}

func (c *call[In, Out]) lead(ctx context.Context, inputErr error) error {
	if inputErr == nil && c.declared.Steps {
		return c.serveWithSteps(ctx)
	}
	if inputErr == nil {
		return c.operation.serve(ctx, c)
	}
	// The input plays no part in which call this is, so a duplicate is answered even so.
	if err := c.recall(ctx, true); err != nil || c.record != nil {
		return err
	}
	return fmt.Errorf("%s: %w", c.fullName, inputErr)
}

// recordID is what to look for in the inbox, or "".
func (c *call[In, Out]) recordID() string {
	if c.declared.Once {
		return c.identity.ID
	}
	return ""
}

func (c *call[In, Out]) replay(doc bson.Raw) (err error) {
	c.record, c.reply.Replayed = doc, true
	c.reply.Output, err = record.Replay(c.identity, doc, c.operation.replies)
	return err
}

func (c *call[In, Out]) outcome(err error) telemetry.Outcome {
	switch {
	case err == nil && c.reply.Replayed:
		return telemetry.Replayed
	case err == nil && c.committed:
		return telemetry.Committed
	case err == nil:
		return telemetry.Answered
	case errors.Is(err, steprun.ErrInDoubt), errors.Is(err, steprun.ErrParked):
		return telemetry.Unknown
	case refused(err):
		return telemetry.Refused
	}
	return record.Outcome(err)
}

// refused reports whether an error is an answer about the entry's state.
func refused(err error) bool {
	_, refusal := errors.AsType[*Refusal](err)
	return refusal || errors.Is(err, ErrNotFound) || errors.Is(err, ErrStaleVersion)
}

// logOutcome names a fault but never prints err, since a handler's may quote its input.
func (c *call[In, Out]) logOutcome(outcome telemetry.Outcome, err error) {
	event := c.log.Debug
	var fault error
	if err != nil {
		for _, kind := range []error{ErrUndeclaredRefusal, ErrInvalidEntity, ErrUnrepeatable, chain.ErrLoop, steprun.ErrMisuse, inbox.ErrDamagedRecord, inbox.ErrTooLarge} {
			if errors.Is(err, kind) {
				event, fault = c.log.Error, kind
			}
		}
	}
	event().Str("operation", c.fullName).Str("id", c.identity.ID).Str("outcome", string(outcome)).Err(fault).Msg("call")
}
