package call

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
)

// Arrival is one copy of a call. Fill in the first part, and call Serve.
type Arrival[Out any] struct {
	Service *Service
	// Name is the operation's full name, such as "tea.pots.charge".
	Name string
	// Identity has the ID that the caller stated. Serve derives one if that is empty.
	Identity record.Identity
	// Entries stands for all the entries that the call names. A derived identity depends on it.
	Entries string
	// Once means that the call is recorded, for the length of Window.
	Once   bool
	Window time.Duration
	// Replies, unless it is zero, stores the reply and reads it back. A call that is Once must have it.
	Replies codec.Codec[Out]
	// ReadOnly means that the handler may change nothing.
	ReadOnly bool
	// Retried means that the handler is rerun from other states, and so must not make `once` calls.
	Retried bool
	// Refusal, if set, is why the call must not be admitted.
	Refusal error

	Output              Out
	Replayed, Committed bool
	// record is set once the call's record is known to be durable.
	record bson.Raw
	nested bool
}

// Serve admits the call and answers it. read, if set, parses the input and may set
// the identity's digest. lead does the work, unless a duplicate in this process has.
func (a *Arrival[Out]) Serve(ctx context.Context, read func() error, lead func(context.Context) error) error {
	ctx, measured := a.Service.Telemetry.Begin(ctx, a.Name)
	err := a.admit(ctx, read, lead)
	outcome := a.outcome(err)
	measured.End(ctx, a.Identity.ID, a.Identity.Entry, outcome)
	a.log(outcome, err)
	if err != nil {
		var none Out
		a.Output, a.Replayed = none, false
	}
	if firstOf(err, record.ErrInvalid, ErrInvalidEntity) != nil {
		return Leaving(err)
	}
	return err
}

func (a *Arrival[Out]) admit(ctx context.Context, read func() error, lead func(context.Context) error) (err error) {
	// Marshalers are users' code too.
	defer Recover(&a.Service.Log, a.Name, &err)
	if a.Refusal != nil {
		return a.named(a.Refusal)
	}
	id, err := lineage.Next(ctx, chain.ID(a.Identity.ID), lineage.Target{Operation: a.Name, Entry: a.Entries, Once: a.Once})
	if a.Identity.ID = string(id); err == nil && a.Once {
		err = a.Identity.Check()
	}
	if err != nil {
		return err
	}
	if ctx, a.nested, err = a.Service.Gate.admit(ctx); err != nil {
		return a.named(err)
	}
	defer a.Service.Gate.Leave()
	if !a.ReadOnly {
		lineage.Acting(ctx)
	}
	if read != nil {
		if invalid := read(); invalid != nil {
			lead = func(ctx context.Context) error { return a.Reject(ctx, invalid) }
		}
	}
	if !a.Once {
		return lead(ctx)
	}
	shared, waitErr := a.Service.duplicates.merge(ctx, a.Identity.ID, func() bson.Raw {
		err = lead(ctx)
		return a.record
	})
	if shared != nil {
		return a.replay(shared)
	}
	return cmp.Or(waitErr, err)
}

// Reject ends a call whose input cannot be used. The input plays no part in which
// call this is, so a duplicate is answered even so.
func (a *Arrival[Out]) Reject(ctx context.Context, cause error) error {
	if a.Once {
		found, err := a.Service.Engine.Snapshot(ctx, a.recordKey())
		if err != nil {
			return err
		}
		if found[0] != nil {
			return a.replay(found[0])
		}
	}
	return a.named(cause)
}

// Execute has the engine run body until its outcome stands, and commits the last
// run's work together with the record of its reply.
func (a *Arrival[Out]) Execute(ctx context.Context, request engine.Request, body func(context.Context, *Run) (Out, error)) error {
	var written bson.Raw
	bodyFailed := false
	attempt := func(ctx context.Context, attempt *engine.Attempt) (work *engine.Work, err error) {
		defer func() { bodyFailed = err != nil }()
		defer Recover(&a.Service.Log, a.Name, &err)
		run := &Run{Service: a.Service, name: a.Name, id: chain.ID(a.Identity.ID), retried: a.Retried, readOnly: a.ReadOnly, recorded: a.Once}
		run.documents = Documents{Attempt: attempt, entries: request.Keys}
		defer run.close()
		if a.Output, err = body(ctx, run); err == nil {
			work, err = run.work()
		}
		if work != nil {
			written, err = a.addRecord(work, run.Rewrite)
		}
		return work, err
	}
	if a.Service.Engine == nil {
		_, err := attempt(ctx, nil)
		return err
	}
	if request.Refused, request.Nested = isAnswer, a.nested; a.Once {
		request.Record = a.recordKey()
	}
	outcome, err := a.Service.Engine.Execute(ctx, request, attempt)
	switch {
	case outcome.Duplicate != nil:
		return a.replay(outcome.Duplicate)
	case outcome.Committed:
		a.Committed, a.record = true, written
	case err != nil && !bodyFailed && err != ctx.Err(): //nolint:errorlint // a handler's error, or the context's, is returned as it is
		return a.named(err)
	}
	return err
}

// addRecord makes the output what every replay will be, and adds the record to the work.
func (a *Arrival[Out]) addRecord(work *engine.Work, rewrite codec.Rewrite) (doc bson.Raw, err error) {
	if a.Replies == (codec.Codec[Out]{}) {
		return nil, nil
	}
	var stored bson.RawValue
	if stored, a.Output, err = record.Store(a.Output, a.Replies, rewrite); err != nil {
		return nil, a.named(err)
	}
	if a.Once {
		doc = a.Identity.Document(stored, a.Service.Now(), a.Window)
		work.Writes = append(work.Writes, store.Insert(a.Service.inbox, doc))
	}
	return doc, nil
}

func (a *Arrival[Out]) recordKey() store.Key { return store.StringKey(a.Service.inbox, a.Identity.ID) }

func (a *Arrival[Out]) replay(doc bson.Raw) (err error) {
	a.record, a.Replayed = doc, true
	a.Output, err = record.Replay(a.Identity, doc, a.Replies)
	return err
}

func (a *Arrival[Out]) named(err error) error { return fmt.Errorf("%s: %w", a.Name, err) }
