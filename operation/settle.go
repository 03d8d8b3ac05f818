package operation

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/commit"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprun"
	"github.com/oncebox/oncebox/manifest"
)

// ending is how one attempt at a call ended.
type ending int

const (
	// final needs no further look: the call committed, or nothing can be learned.
	final ending = iota
	// answered is a refusal, or a reply with no write. It is reported once the
	// state that it came from is known to have been true.
	answered
	// failed is an error, reported once the inbox has shown that it is no twin's doing.
	failed
	// lost means that another write replaced the state first.
	lost
	// void means that the attempt was built on another call's write, which did not commit.
	void
	// preceded means that a record, or another guarded write, was in the way.
	preceded
)

type attempt func(context.Context) (ending, error)

// settle reads, makes attempts and looks again until it has an outcome that may be reported.
func (c *call[In, Out]) settle(ctx context.Context, try attempt) error {
	c.hold = c.turns.Hold(c.ids)
	defer c.hold.Release(c.engine)

	var patience commit.Patience
	certain, err := c.firstLook(ctx)
	for err == nil && c.record == nil {
		end, result := try(ctx)
		c.hold.Yield()
		if end == lost && (!c.reruns() || patience.Waited() > commit.ContentionLimit) {
			end, result = failed, fmt.Errorf("%s: %w", c.fullName, ErrConflict)
		}
		switch end {
		case final:
			return result
		case answered, failed:
			unsure := end == answered && !certain && len(c.ids) > 0
			if !unsure && !c.declared.Once {
				return result
			}
			found, err := c.look(ctx, true)
			if err != nil || c.record != nil {
				return err
			}
			if !unsure {
				return result
			}
			if stood, err := c.hold.Stood(ctx, found.Entries); stood || err != nil {
				return cmp.Or(err, result)
			}
			certain = true
		default:
			// The engine paces races. Only a guard that keeps failing needs a pause here.
			if end == preceded && !patience.Wait(ctx, commit.ContentionLimit) || patience.Waited() > commit.ContentionLimit {
				try = func(context.Context) (ending, error) { return failed, fmt.Errorf("%s: %w", c.fullName, ErrConflict) }
			}
			certain, err = c.lookAgain(ctx, end == preceded, result)
		}
		c.telemetry.Retry("handler")
	}
	return err
}

// reruns reports whether a lost race is tried again. Only a transition's handler would notice.
func (c *call[In, Out]) reruns() bool {
	return c.declared.Retry || c.declared.Type != manifest.Transition
}

// take waits for room in the queue and for the entries' turns.
func (c *call[In, Out]) take(ctx context.Context) ([]*commit.State, error) {
	if err := c.engine.Room(ctx); err != nil {
		return nil, err
	}
	return c.hold.Take(ctx)
}

// unwritten ends an attempt that writes nothing, once its states have committed.
func (c *call[In, Out]) unwritten(ctx context.Context, states []*commit.State, result error) (ending, error) {
	c.hold.Yield()
	switch err := c.hold.Committed(ctx, states); {
	case errors.Is(err, commit.ErrRedo):
		return void, nil
	case err != nil:
		return final, err
	case result == nil || refused(result):
		return answered, result
	}
	return failed, result
}

// write ends an attempt by committing its changes, its run's other writes and,
// for a `once` operation, the record of out.
func (c *call[In, Out]) write(ctx context.Context, states []*commit.State, changes []commit.Change, r run, out Out, rewrite codec.Rewrite) (ending, error) {
	stored, first, err := record.Store(out, c.operation.replies, rewrite)
	if err != nil {
		return c.unwritten(ctx, states, fmt.Errorf("%s: %w", c.fullName, err))
	}
	job := &commit.Job{Changes: changes}
	if job.Writes, err = r.draft.Writes(changes); err != nil {
		return c.unwritten(ctx, states, err)
	}
	var doc []byte
	if c.declared.Once {
		doc = c.identity.Document(stored, c.engine.Now(), c.window)
		job.Writes = append(job.Writes, commit.Insert(c.engine.Name+record.Suffix, doc))
	}
	end, err := c.submit(ctx, states, job)
	if end == final && err == nil {
		c.reply.Output, c.record = first, doc
	}
	return end, err
}

func (c *call[In, Out]) submit(ctx context.Context, states []*commit.State, job *commit.Job) (ending, error) {
	if len(job.Changes) < len(states) {
		job.Reads = states
	}
	err := c.hold.Submit(ctx, c.engine, job)
	if err == nil {
		err = c.engine.Wait(ctx, job)
	}
	switch {
	case err == nil:
		c.committed = true
		return final, nil
	case errors.Is(err, commit.ErrStale):
		return lost, err
	case errors.Is(err, commit.ErrRedo):
		return void, nil
	case errors.Is(err, commit.ErrGuard) && c.stepRun != nil:
		return final, steprun.ErrAgain
	case errors.Is(err, commit.ErrGuard):
		return preceded, nil
	}
	err = fmt.Errorf("%s: %w", c.fullName, err)
	if ctx.Err() != nil || errors.Is(err, commit.ErrOutcomeUnknown) || errors.Is(err, commit.ErrUnavailable) {
		return final, err
	}
	return c.unwritten(ctx, states, err)
}
