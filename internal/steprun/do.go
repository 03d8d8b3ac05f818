package steprun

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/steprecord"
)

// use is one step of one scope, from when the handler reaches it.
type use struct {
	*Run
	scope    *Scope
	step     *Step
	exchange Exchange
	index    int
	key      string
	// added marks a step that was not in the record, and doubted one that an earlier run may have sent.
	added, doubted bool
	// outcome is for the log, if the step ends well.
	outcome string
}

// Do replays or sends a step. When it returns nil, x has accepted the answer.
func Do(ctx context.Context, d *Step, x Exchange) error {
	s := ScopeOf(ctx)
	if s == nil {
		return fmt.Errorf("%w: step %s needs the context of a handler whose own operation declares `steps: true`", ErrMisuse, d.Name)
	}
	u := &use{Run: s.run, scope: s, step: d, exchange: x}
	if err := u.enter(); err != nil {
		return err
	}
	ctx, seen := u.observe(ctx, d.Name)
	var h *halt
	var err error
	recorded := d.Kind != steprecord.Read || u.index > 0
	if h = u.prepare(ctx); h == nil && recorded {
		h = u.perform(ctx)
	} else if h == nil {
		err = u.readUnrecorded(ctx)
	}

	u.mu.Lock()
	place := 0
	if s.busy = false; recorded {
		s.made, place = append(s.made, d), u.index+1
	}
	if h != nil {
		err, u.outcome = u.stop(h), string(h.state)
	}
	u.mu.Unlock()
	seen(place, u.outcome)
	return err
}

func (u *use) enter() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch s := u.scope; {
	case s.closed:
		return fmt.Errorf("%w: step %s was made after its handler had returned", ErrMisuse, u.step.Name)
	case u.halt != nil:
		return u.halt.err
	case s.busy || s.place > 0:
		return u.stop(halted(steprecord.Failed, ErrMisuse, "step "+u.step.Name+" was made during another; steps go one at a time, in the handler"))
	}
	u.scope.busy, u.index = true, len(u.scope.made)
	return nil
}

func (u *use) label() string { return steprecord.Label(u.index, u.step.Name) }

func (u *use) misuse(rule string) *halt {
	return halted(steprecord.Failed, ErrMisuse, u.label()+": "+rule)
}

func (u *use) diverged(how string) *halt {
	return halted(steprecord.Diverged, ErrDiverged, u.label()+": "+how)
}

// prepare refuses what breaks a rule.
func (u *use) prepare(ctx context.Context) *halt {
	if u.step.Err != nil {
		return u.misuse("its declaration is wrong").because(u.step.Err)
	}
	if mongostore.InTransaction(ctx) {
		return u.misuse("a transaction is open")
	}
	if rule := u.step.misfit(u.scope.made); rule != "" {
		return u.misuse(rule)
	}
	if u.step.Kind == steprecord.Read && u.index == 0 {
		return u.leave(ctx)
	}
	return nil
}

// leave comes before anything is sent or found to differ. A replay does without
// it, and so keeps the entry's turn: the rerun after a lost version does not lose again.
func (u *use) leave(ctx context.Context) *halt {
	if err := u.scope.leaving(ctx); err != nil {
		h := interrupted(err)
		h.provisional = true
		return h
	}
	return nil
}

// readUnrecorded makes a read that no change precedes. Nothing rests on it yet, so its errors are the handler's.
func (u *use) readUnrecorded(ctx context.Context) error {
	u.key, u.outcome = u.Run.key(u.step, -1), string(steprecord.Failed)
	answer, err := u.sendOnce(ctx)
	if err != nil {
		return fmt.Errorf("step %s: %w", u.step.Name, err)
	}
	u.outcome = answered
	return u.exchange.Accept(answer, true)
}

func (u *use) perform(ctx context.Context) *halt {
	request, err := u.exchange.Request()
	if err != nil {
		return u.misuse("its request cannot be encoded").because(err)
	}
	kept, h := u.replay(request)
	switch {
	case h != nil:
		return cmp.Or(u.leave(ctx), h)
	case kept == nil:
		if h := u.leave(ctx); h != nil {
			return h
		}
		return u.send(ctx, request)
	}
	if err := u.exchange.Accept(kept.Answer, kept.exact); err != nil {
		return u.diverged("its recorded answer does not fit the step's type").because(err)
	}
	u.outcome = replayed
	return nil
}

type keptAnswer struct {
	steprecord.Answer
	exact bool
}

// replay compares the step with what is recorded at its place. It returns the answer if there is one.
func (u *use) replay(request bson.RawValue) (*keptAnswer, *halt) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.added = u.index == len(u.record.Steps); u.added {
		return nil, nil
	}
	recorded := &u.record.Steps[u.index]
	if recorded.Name != u.step.Name {
		return nil, u.diverged("the record has " + recorded.Name + " in its place")
	}
	sent, err := u.vault.Request(u.index)
	if err != nil {
		return nil, u.unreadable(err)
	}
	if fields := sent.Differing(request); len(fields) > 0 {
		return nil, u.diverged("its request differs in " + fieldList(fields))
	}
	if sent.Connection != u.step.Connection {
		return nil, u.diverged("it was sent over another connection")
	}
	if recorded.Answered() {
		answer, err := u.vault.Answer(u.index)
		if err != nil {
			return nil, u.unreadable(err)
		}
		return &keptAnswer{answer, recorded.Shape == u.step.Shape}, nil
	}
	u.key, u.doubted = sent.Key, recorded.Outcome != steprecord.TurnedAway
	return nil, nil
}

// unreadable leaves the run open to an instance that has the key.
func (u *use) unreadable(err error) *halt {
	return halted(steprecord.Diverged, ErrParked, u.label()+": "+err.Error())
}

func fieldList(fields []string) string {
	const shown = 10
	var names []string
	for _, name := range fields[:min(len(fields), shown)] {
		names = append(names, fmt.Sprintf("%.100q", name))
	}
	if more := len(fields) - shown; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
