package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
)

// Once runs callback and commits its changes together with a record of its reply,
// unless the call with this identity has been made: then it returns that call's reply.
//
// The callback changes documents through a tracked [Collection], through the driver
// with its context and the box's client, or both. Calls that use only tracked
// documents share transactions, and are several times faster under load.
//
// If the callback returns an error, nothing is written or remembered. It may run
// more than once, so keep other effects out of it, and return the error of any
// read or write that fails.
func Once[Out any](ctx context.Context, box *Box, operation string, id chain.ID, callback func(context.Context) (Out, error)) (Out, error) {
	reply, err := Do(ctx, box, Call{Operation: operation, ID: id}, callback)
	return reply.Output, err
}

// Call names a call to [Do].
type Call struct {
	Operation string
	ID        chain.ID
	// Digest, if set, stands for the input. A duplicate with another gets [ErrInputChanged].
	Digest string
}

// Reply is a call's answer, and whether an earlier arrival gave it.
type Reply[Out any] struct {
	Output   Out
	Replayed bool
}

// Do is [Once] for a caller that compares inputs or must know a replay from a first reply.
func Do[Out any](ctx context.Context, box *Box, c Call, callback func(context.Context) (Out, error)) (Reply[Out], error) {
	replies, typeErr := codec.For[Out](&box.plans)
	a := &call.Arrival[Out]{
		Service: box.service, Name: box.service.Source + "." + c.Operation, Once: true, Window: box.retention, Replies: replies,
		Identity: record.Identity{ID: string(c.ID), Operation: c.Operation, Digest: c.Digest},
		Refusal:  cmp.Or(c.check(ctx), typeErr),
	}
	err := a.Serve(ctx, nil, func(ctx context.Context) error {
		return a.Execute(ctx, engine.Request{}, func(ctx context.Context, run *call.Run) (out Out, err error) {
			err = run.Callback(ctx, func(ctx context.Context) error {
				out, err = callback(ctx)
				return err
			})
			return out, err
		})
	})
	return Reply[Out]{a.Output, a.Replayed}, err
}

func (c Call) check(ctx context.Context) error {
	if mongostore.InTransaction(ctx) {
		return fmt.Errorf("%w; Once commits by itself, so call it outside", ErrInTransaction)
	}
	if c.Operation == "" {
		return record.Invalid(errors.New("the operation has no name"))
	}
	return cmp.Or(record.CheckKey("the operation's name", c.Operation), record.CheckKey("the digest", c.Digest))
}
