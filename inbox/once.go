package inbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/guard"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/lookup"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/telemetry"
)

// Once runs callback in a transaction and records its reply there, unless the
// call with this identity has been made: then it returns that call's reply.
//
// Writes commit with the record if they are made with the callback's context,
// on the box's client. If the callback returns an error, nothing is written or
// remembered. It may run more than once, so keep other effects out of it, and
// return the error of any write that fails.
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
func Do[Out any](ctx context.Context, box *Box, call Call, callback func(context.Context) (Out, error)) (Reply[Out], error) {
	a := arrival[Out]{Box: box, callback: callback, name: box.engine.Name + "." + call.Operation}
	ctx, measured := box.engine.Telemetry.Begin(ctx, a.name)
	err := a.serve(ctx, call)
	outcome := telemetry.Answered
	switch {
	case err != nil:
		outcome, a.reply = record.Outcome(err), Reply[Out]{}
	case a.reply.Replayed:
		outcome = telemetry.Replayed
	case a.record != nil:
		outcome = telemetry.Committed
	}
	measured.End(ctx, a.call.ID, "", outcome)
	box.engine.Log.Debug().Str("operation", a.name).Str("id", a.call.ID).Str("outcome", string(outcome)).Msg("call")
	return a.reply, err
}

// arrival is one copy of a call.
type arrival[Out any] struct {
	*Box
	name     string
	call     record.Call
	callback func(context.Context) (Out, error)
	replies  codec.Codec[Out]

	reply Reply[Out]
	// record is set once the call's record is known to be durable.
	record bson.Raw
}

// errRollBack ends a transaction whose call needs no commit.
var errRollBack = errors.New("roll back")

func (a *arrival[Out]) serve(ctx context.Context, call Call) error {
	if commit.InTransaction(ctx) {
		return fmt.Errorf("%s: %w; Once opens its own, so call it outside", a.name, ErrInTransaction)
	}
	if call.Operation == "" {
		return fmt.Errorf("%w: the operation has no name", ErrInvalid)
	}
	id, err := lineage.Next(ctx, call.ID, lineage.Target{Operation: a.name, Once: true})
	if err != nil {
		return err
	}
	a.call = record.Call{ID: string(id), Operation: call.Operation, Digest: call.Digest}
	a.replies, err = codec.For[Out](&a.plans)
	if err := cmp.Or(a.call.Check(), record.CheckKey("the operation's name", call.Operation), record.CheckKey("the digest", call.Digest), err); err != nil {
		return err
	}
	if err := a.gate.Enter(false); err != nil {
		return fmt.Errorf("%s: %w", a.name, err)
	}
	defer a.gate.Leave()

	shared, waitErr := a.twins.Do(ctx, a.call.ID, func() bson.Raw {
		err = a.lead(ctx)
		return a.record
	})
	if shared != nil {
		return a.replay(shared)
	}
	return cmp.Or(waitErr, err)
}

func (a *arrival[Out]) lead(ctx context.Context) error {
	if found, err := a.recall(ctx, false); found || err != nil {
		return err
	}
	for patience := (commit.Patience{}); ; {
		election := a.engine.Election()
		err := a.transact(ctx)
		switch {
		case a.record != nil, errors.Is(err, ErrOutcomeUnknown), errors.Is(err, ErrUnavailable):
			return err
		case ctx.Err() != nil:
			return errors.Join(ctx.Err(), unless(err, ctx.Err()))
		}
		// Whatever stopped this arrival may have been the write of its twin.
		if found, lookErr := a.recall(ctx, true); found || lookErr != nil {
			return lookErr
		}
		// A transaction sees writes that no majority has yet. That look waited for
		// them, unless another primary answered it.
		if !errors.Is(err, commit.ErrGuard) {
			if same, lookErr := a.engine.Unchallenged(ctx, election); same || lookErr != nil {
				return cmp.Or(lookErr, unless(err, errRollBack))
			}
		}
		// What was in the way may have been rolled back, or has expired.
		if !patience.Wait(ctx, commit.ContentionLimit) {
			return cmp.Or(ctx.Err(), ErrConflict)
		}
	}
}

func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func (a *arrival[Out]) transact(ctx context.Context) error {
	var written bson.Raw
	var recalled error
	runs := 0
	err := a.engine.Transact(ctx, func(inside context.Context) (writes []commit.Write, err error) {
		if runs++; runs > 1 {
			var found bool
			if found, recalled = a.recall(ctx, false); found || recalled != nil {
				return nil, errRollBack
			}
		}
		written, writes, err = a.run(inside)
		return writes, err
	})
	if a.record != nil || recalled != nil {
		return recalled
	}
	if err == nil {
		a.record = written
	}
	return err
}

// run calls the callback once, and returns the record and all else to write with it.
func (a *arrival[Out]) run(ctx context.Context) (doc bson.Raw, writes []commit.Write, err error) {
	defer guard.Recover(&a.engine.Log, a.name, &err)
	draft := &commit.Draft{Engine: a.engine}
	defer draft.Close()
	out, err := a.callback(commit.WithDraft(lineage.Serve(ctx, &lineage.Call{ID: chain.ID(a.call.ID), Operation: a.name}), draft))
	if err != nil {
		return nil, nil, err
	}
	if discarded := draft.Close(); discarded {
		a.reply.Output = out
		return nil, nil, errRollBack
	}
	stored, first, err := record.Store(out, a.replies, codec.Rewrite{})
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", a.name, err)
	}
	a.reply.Output, doc = first, a.call.Document(stored, a.engine.Now(), a.retention)
	writes, err = draft.Writes(nil)
	return doc, append(writes, commit.Insert(a.engine.Name+record.Suffix, doc)), err
}

func (a *arrival[Out]) recall(ctx context.Context, certain bool) (found bool, err error) {
	read, err := a.reader.Read(ctx, lookup.Query{Record: a.call.ID, Certain: certain})
	if read.Record == nil {
		return false, err
	}
	return true, a.replay(read.Record)
}

func (a *arrival[Out]) replay(doc bson.Raw) (err error) {
	defer guard.Recover(&a.engine.Log, a.name, &err)
	a.record, a.reply.Replayed = doc, true
	a.reply.Output, err = record.Replay(a.call, doc, a.replies)
	return err
}
