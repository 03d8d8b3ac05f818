package steprun

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/steprecord"
	"github.com/oncebox/oncebox/internal/store"
)

const (
	// inUseLimit is how long one run waits for a key that the provider says is in use.
	inUseLimit      = 30 * time.Second
	firstInUsePause = 50 * time.Millisecond
)

// send records a step that has no answer, sends it and records the answer.
func (u *use) send(ctx context.Context, request bson.RawValue) *halt {
	if u.crashes(BeforeRecord) {
		return crashed
	}
	if !u.doubted {
		if h := u.intend(request); h != nil {
			return h
		}
	}
	if h := u.clear(ctx); h != nil {
		u.retract()
		return h
	}
	if u.crashes(BeforeSend) {
		return crashed
	}
	answer, err := u.sendOnce(ctx)
	for pause := firstInUsePause; errors.Is(err, ErrKeyInUse) && u.mayWait(ctx, pause); pause *= 2 {
		answer, err = u.sendOnce(ctx)
	}
	if u.crashes(AfterSend) {
		return crashed
	}
	if err == nil {
		err = u.keep(answer)
	}
	if err != nil {
		return u.unanswered(err)
	}
	if err := u.saveAnswer(ctx); err != nil {
		return interrupted(err)
	}
	if u.crashes(AfterAnswer) {
		return crashed
	}
	u.outcome = answered
	return nil
}

// intend puts the step in the record, as one that may have been sent from now on.
func (u *use) intend(request bson.RawValue) *halt {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.ended {
		return interrupted(ErrAgain)
	}
	d, rec, now := u.step, u.record, u.store.service.Now()
	rec.Steps = append(rec.Steps[:u.index], steprecord.Step{
		Name: d.Name, Kind: d.Kind, Shape: d.Shape, Sent: now, ResendBy: d.resendBy(now), Outcome: steprecord.Unknown,
	})
	if u.added {
		u.key = u.Run.key(d, u.index)
	}
	if u.vault.SealRequest(u.index, u.key, d.Connection, request); len(rec.Steps[u.index].Request) > maxFieldNames {
		rec.Steps = rec.Steps[:u.index]
		return u.misuse(fmt.Sprintf("its request's top-level fields take more than %d bytes to list; nest them", maxFieldNames))
	}
	if u.unsaved = min(u.unsaved, u.index); !u.inputSealed {
		// It is this input that leads to this step, whatever earlier arrivals brought.
		u.vault.SealInput(steprecord.Input{Value: u.call.Input, Version: u.call.Version, Digest: u.call.Digest})
		rec.Shape, u.inputSealed, u.inputUnsaved = u.call.Shape.Input, true, true
	}
	return nil
}

// clear returns nil if the step may go out now: it is durable, the lease is
// fresh, and no earlier sending of it could be repeated.
func (u *use) clear(ctx context.Context) *halt {
	for saves := 0; ; saves++ {
		u.mu.Lock()
		h, unsafe := u.halt, u.record.Steps[u.index].Unsafe(u.store.service.Now())
		// After a pause the record may be another's. Two writes in a row are proof enough on a slow server.
		ready := u.unsaved == allSaved && (saves > 0 || u.doubted) && (saves > 1 || time.Since(u.renewed) < leaseTerm)
		u.mu.Unlock()
		switch {
		case h != nil:
			return h
		case u.doubted && unsafe != "":
			return halted(steprecord.Parked, ErrParked, u.label()+" may have taken effect, and "+unsafe)
		case ctx.Err() != nil:
			return interrupted(ctx.Err())
		case ready:
			return nil
		}
		if err := u.await(ctx, u.save); err != nil {
			return interrupted(err)
		}
	}
}

// retract takes back an intent that was not acted on.
func (u *use) retract() {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.added {
		u.record.Steps = u.record.Steps[:u.index]
	} else if !u.doubted {
		u.record.Steps[u.index].Outcome = steprecord.TurnedAway
	}
}

// sendOnce runs the step's function as a call of its own. It is skipped on a
// replay, so it must not use up the handler's ids or add to its commit.
func (u *use) sendOnce(ctx context.Context) (_ steprecord.Answer, err error) {
	defer call.Recover(&u.store.service.Log, u.call.FullName, &err)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	u.mu.Lock()
	u.interrupt = cancel
	u.mu.Unlock()
	inner := &Scope{run: u.Run, place: u.index + 1, serving: &lineage.Invocation{Operation: u.call.FullName}}
	if u.step.Kind != steprecord.Read {
		inner.serving.ID = chain.Of(u.key)
	}
	return u.exchange.Send(context.WithValue(call.WithoutRun(lineage.Serve(ctx, inner.serving)), scopeKey{}, inner), u.key)
}

// mayWait pauses for a key that is in use, and reports whether to ask again.
func (u *use) mayWait(ctx context.Context, pause time.Duration) bool {
	// Whoever is using the key may succeed, whatever is said to this run next.
	if u.doubted = true; 2*pause > inUseLimit {
		return false
	}
	select {
	case <-time.After(pause):
		return u.clear(ctx) == nil
	case <-ctx.Done():
		return false
	}
}

func (u *use) keep(answer steprecord.Answer) error {
	size := len(answer.Value.Value) + len(answer.Code) + len(answer.Detail)
	if size > MaxAnswer {
		return &Unkept{fmt.Errorf("%w: it takes %d bytes, and the limit is %d", store.ErrTooLarge, size, MaxAnswer)}
	}
	if err := u.exchange.Accept(answer, true); err != nil {
		return &Unkept{err}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	size += len(u.record.Input)
	for _, step := range u.record.Steps {
		size += len(step.Request) + len(step.Answer)
	}
	if size > maxSealed {
		return &Unkept{fmt.Errorf("%w: the run's input and answers take %d bytes, and the limit is %d", store.ErrTooLarge, size, maxSealed)}
	}
	u.vault.SealAnswer(u.index, answer)
	u.unsaved = min(u.unsaved, u.index)
	return nil
}

// unanswered decides what an error from the provider leaves known. End writes it down.
func (u *use) unanswered(err error) *halt {
	u.mu.Lock()
	defer u.mu.Unlock()
	recorded := &u.record.Steps[u.index]
	if unkept, ok := errors.AsType[*Unkept](err); ok {
		recorded.Outcome = steprecord.Unkept
		return halted(steprecord.Parked, ErrParked, u.label()+" was answered, but its answer cannot be stored").because(unkept.Cause)
	}
	what := " has no answer"
	switch {
	case errors.Is(err, ErrKeyReused):
		return u.diverged("the provider has seen its key with another request").because(err)
	case errors.Is(err, ErrFaultReplayed), errors.Is(err, ErrFault) && u.step.ReplaysFailures && u.step.Kind == steprecord.Keyed:
		return halted(steprecord.Parked, ErrParked, u.label()+" met a fault that its provider keeps under its key").because(err)
	case errors.Is(err, ErrUnavailable), errors.Is(err, ErrRateLimited):
		// That this request did nothing says nothing of an earlier one.
		if what = " was turned away"; !u.doubted {
			recorded.Outcome = steprecord.TurnedAway
		}
	}
	h := halted(steprecord.InDoubt, ErrInDoubt, u.label()+what).because(err)
	if unsafe := recorded.Unsafe(u.store.service.Now()); unsafe != "" {
		h.state, h.reason = steprecord.Parked, u.label()+" may have taken effect, and "+unsafe
		h.err = fmt.Errorf("%w, since %s: %w", ErrParked, unsafe, h.err)
	}
	return h
}
