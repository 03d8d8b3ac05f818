package call

import (
	"context"
	"fmt"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/store"
)

// Run is one run of a handler or a callback, and collects all that it wants committed.
type Run struct {
	Service *Service
	// Rewrite, if set, adjusts the entities inside the reply.
	Rewrite codec.Rewrite

	name                        string
	id                          chain.ID
	retried, readOnly, recorded bool
	// entries are the manifest's entities that the run changes.
	entries []Entry
	// announced are the events that those changes emit by themselves. A later run does not inherit them.
	announced []event.Row

	mu sync.Mutex
	// closed means that the handler has returned, and nothing more may be added.
	closed bool
	// failure ends the run whatever the handler returns.
	failure   error
	documents Documents
	// callback marks the run of a Once callback, and lent that it has used the driver.
	callback, lent bool
	additions
}

// additions are what a handler asks for besides changes to documents.
type additions struct {
	discarded bool
	events    []event.Row
	parts     []Part
}

// Entry is an entity's new state.
type Entry struct {
	engine.Change
	ID      string
	Version int64
}

// Part returns writes for the commit, once the handler has returned.
type Part func() ([]store.Write, error)

type runKey struct{}

// RunOf returns the run of the handler or callback that ctx belongs to, or [ErrNoCall].
func RunOf(ctx context.Context) (*Run, error) {
	if run, _ := ctx.Value(runKey{}).(*Run); run != nil && run.Service.Engine != nil {
		return run, nil
	}
	return nil, ErrNoCall
}

// WithoutRun returns a context in which nothing can be added to the commit of the run in ctx.
func WithoutRun(ctx context.Context) context.Context {
	return context.WithValue(ctx, runKey{}, (*Run)(nil))
}

// Attempt is what the run reads through.
func (r *Run) Attempt() *engine.Attempt { return r.documents.Attempt }

// Handle calls a manifest's handler. What it does with the driver is outside the commit.
func (r *Run) Handle(ctx context.Context, handler func(context.Context) error) error {
	if attempt := r.Attempt(); attempt != nil {
		return r.handle(&watchedContext{mongostore.Outside(ctx), attempt}, handler)
	}
	return r.handle(mongostore.Outside(ctx), handler)
}

// watchedContext tells the attempt when the driver uses it.
type watchedContext struct {
	context.Context
	attempt *engine.Attempt
}

func (c *watchedContext) Value(key any) any {
	if mongostore.IsSessionKey(key) {
		c.attempt.ReachOut()
	}
	return c.Context.Value(key)
}

func (r *Run) handle(ctx context.Context, handler func(context.Context) error) (err error) {
	serving := &lineage.Invocation{ID: r.id, Operation: r.name, Retried: r.retried}
	if attempt := r.Attempt(); attempt != nil {
		serving.Leaving = attempt.Leave
	}
	defer func() {
		if r.close(); r.failure != nil {
			err = r.failure
		}
	}()
	defer Recover(&r.Service.Log, r.name, &err)
	return handler(context.WithValue(lineage.Serve(ctx, serving), runKey{}, r))
}

func (r *Run) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}

// add runs an addition to the commit, unless the run can take none.
func (r *Run) add(addition func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed || r.readOnly {
		return ErrNoCall
	}
	return addition()
}

// AddPart joins writes to the commit.
func (r *Run) AddPart(part Part) error {
	return r.add(func() error {
		r.parts = append(r.parts, part)
		return nil
	})
}

// Discard asks that the run commit nothing.
func (r *Run) Discard() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.discarded = r.discarded || !r.closed
}

// The methods below are for the code around a handler, once that has returned.

// Discarded reports whether the handler asked that nothing be committed.
func (r *Run) Discarded() bool { return r.discarded }

// Abandon makes the run commit nothing.
func (r *Run) Abandon() { r.discarded = true }

// Inherit takes over what an earlier run's handler asked for, in place of running it again.
func (r *Run) Inherit(earlier *Run) { r.additions = earlier.additions }

// Change gives an entity its new state.
func (r *Run) Change(key store.Key, doc bson.Raw, id string, version int64) {
	r.entries = append(r.entries, Entry{engine.Change{Key: key, Doc: doc}, id, version})
}

// work returns all that the run commits apart from its record, or nil if there is no commit.
func (r *Run) work() (*engine.Work, error) {
	if r.close(); r.discarded {
		return nil, nil
	}
	changes, err := r.documents.Changes()
	if err != nil {
		return nil, err
	}
	if changed := r.documents.firstChanged(changes); r.readOnly && changed != "" {
		return nil, fmt.Errorf("%s: %w; an observation or a computation cannot change a document of %s", r.name, ErrNoCall, changed)
	} else if changed == "" && !r.recorded && len(r.entries)+len(r.events)+len(r.parts) == 0 {
		return nil, nil
	}
	work := &engine.Work{Changes: changes}
	for _, entry := range r.entries {
		work.Changes = append(work.Changes, entry.Change)
	}
	r.addEvents(work)
	for _, part := range r.parts {
		writes, err := part()
		if err != nil {
			return nil, err
		}
		work.Writes = append(work.Writes, writes...)
	}
	return work, nil
}
