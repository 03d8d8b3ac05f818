package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/testkit/memstore"
)

// effect is what one run read and wrote. A call's record holds it, so the checker learns from the database what committed.
type effect struct{ Reads, Writes []cell }

type cell struct{ Document, Value int }

type recorded struct {
	ID     string `bson:"_id"`
	Effect effect
}

func (e effect) record(s script) bson.Raw {
	doc, _ := bson.Marshal(recorded{fmt.Sprint(s.id), e})
	return doc
}

// answer is how one arrival ended.
type answer struct {
	script
	began, ended int64
	outcome      Outcome
	last         effect
	err          error
}

type history struct {
	answers    []answer
	others     []porcupine.Operation
	violations []error
}

func (w *world) violate(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history.violations = append(w.history.violations, err)
}

func allowedErrors() []error {
	return []error{
		store.ErrOutcomeUnknown, context.DeadlineExceeded, errRefused, ErrConflict, store.ErrUnique, memstore.ErrValidation,
		store.ErrUnavailable, errPermanent,
	}
}

// check looks for an order of all commits, one at a time, that respects real time,
// in which each read what it says, and that leaves the documents as they are.
func (w *world) check() error {
	if err := errors.Join(w.history.violations...); err != nil {
		return err
	}
	byCall := map[int][]answer{}
	var keys []store.Key
	for _, a := range w.history.answers {
		byCall[a.id], keys = append(byCall[a.id], a), append(keys, a.record())
	}
	for doc := range w.documents {
		keys = append(keys, keyOf(doc))
	}
	stored, _ := memstore.Store{Database: w.db}.Read(context.Background(), keys)

	operations := w.history.others
	for _, answers := range byCall {
		more, err := w.operationsOf(answers, stored[answers[0].record()])
		if err != nil {
			return fmt.Errorf("call %+v: %w", answers[0].script, err)
		}
		operations = append(operations, more...)
	}
	var final effect
	for doc := range w.documents {
		final.Reads = append(final.Reads, cell{doc, decode(stored[keyOf(doc)])})
	}
	operations = append(operations, porcupine.Operation{Input: final, Call: math.MaxInt64 - 1, Return: math.MaxInt64})
	if !porcupine.CheckOperations(w.model(), operations) {
		return fmt.Errorf("no serial order explains %+v", operations)
	}
	return nil
}

// operationsOf checks the answers to one call against its record, and returns what they claim.
func (w *world) operationsOf(answers []answer, record bson.Raw) (operations []porcupine.Operation, err error) {
	commit := porcupine.Operation{Call: math.MaxInt64, Return: math.MaxInt64 - 2}
	commits, doubts := 0, 0
	for _, a := range answers {
		commit.Call = min(commit.Call, a.began)
		if a.err == nil {
			commit.Return = min(commit.Return, a.ended)
		}
		switch {
		case a.outcome.Committed && a.err == nil && bytes.Equal(record, a.last.record(a.script)):
			commits++
			w.seen.note("a commit")
		case a.outcome.Duplicate != nil && a.err == nil && bytes.Equal(record, a.outcome.Duplicate):
			w.seen.note("a duplicate")
		case a.err == nil || a.outcome.Committed:
			return nil, errors.Join(fmt.Errorf("it was answered %+v, and its record is %v", a.outcome, record), a.err)
		case errors.Is(a.err, store.ErrOutcomeUnknown):
			doubts++
		case errors.Is(a.err, errRefused):
			// A refusal sees a state that the database had. Where others only read documents, that need not be a state of their serial order.
			if w.seen.note("a refusal"); w.stamped {
				w.seen.note("a checked refusal")
				operations = append(operations, porcupine.Operation{Input: a.last, Call: a.began, Return: a.ended})
			}
		}
		if err := w.checkError(a, answers); err != nil {
			return nil, err
		}
	}
	if commits > 1 || record != nil && commits+doubts == 0 {
		return nil, fmt.Errorf("%d arrivals committed and %d were in doubt, and its record is %v", commits, doubts, record)
	}
	if record == nil {
		return operations, nil
	}
	var kept recorded
	err = bson.Unmarshal(record, &kept)
	commit.Input = kept.Effect
	return append(operations, commit), err
}

func (w *world) checkError(a answer, answers []answer) error {
	// A transaction of its own that is gone twice in a row looks like a swallowed error. It is too rare to expect.
	if a.err == nil || errors.Is(a.err, store.ErrAborted) && (a.lends || a.claims) {
		return nil
	}
	at := slices.IndexFunc(allowedErrors(), func(allowed error) bool { return errors.Is(a.err, allowed) })
	if at < 0 || errors.Is(a.err, ErrConflict) && !a.noRerun {
		return fmt.Errorf("it ended with %w", a.err)
	}
	w.seen.note("a call ended with: " + allowedErrors()[at].Error())
	answered := slices.ContainsFunc(answers, func(first answer) bool { return first.err == nil && first.ended < a.began })
	if answered && (errors.Is(a.err, errRefused) || errors.Is(a.err, ErrConflict) || errors.Is(a.err, store.ErrUnique)) {
		return fmt.Errorf("a duplicate of an answered call ended with %w", a.err)
	}
	return nil
}

// model is the documents, changed by one effect at a time. Every state on the way must obey the collection's rules.
func (w workload) model() porcupine.Model {
	type documents [maxDocuments]int
	return porcupine.Model{
		Init: func() any { return documents{missing, missing, missing, missing, missing, missing} },
		Step: func(state, input, _ any) (bool, any) {
			values, e := state.(documents), input.(effect)
			if slices.ContainsFunc(e.Reads, func(read cell) bool { return values[read.Document] != read.Value }) {
				return false, nil
			}
			for _, write := range e.Writes {
				values[write.Document] = write.Value
			}
			for doc := 0; doc < maxDocuments; doc += 2 {
				if w.validated && values[doc] == forbidden {
					return false, nil
				}
			}
			return true, values
		},
	}
}

func TestTheCheckerRejectsWhatIsNotSerializable(t *testing.T) {
	concurrent := func(effects ...effect) bool {
		operations := []porcupine.Operation{{Input: effect{Writes: []cell{{0, 1}, {1, 1}}}, Call: 0, Return: 1}}
		for _, e := range effects {
			operations = append(operations, porcupine.Operation{Input: e, Call: 2, Return: 3})
		}
		return porcupine.CheckOperations(workload{}.model(), operations)
	}
	both := []cell{{0, 1}, {1, 1}}
	if !concurrent(effect{both, []cell{{0, 0}}}, effect{both[1:], []cell{{1, 0}}}) {
		t.Error("two changes that have a serial order were rejected")
	}
	if concurrent(effect{both, []cell{{0, 0}}}, effect{both, []cell{{1, 0}}}) {
		t.Error("write skew was accepted")
	}
	if concurrent(effect{both[:1], []cell{{0, 2}}}, effect{both[:1], []cell{{0, 3}}}) {
		t.Error("a lost update was accepted")
	}
}
