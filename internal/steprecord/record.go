// Package steprecord is the one place that knows the collection and format of
// step records, and what an operator may do to one.
//
// Every write to a record names its lease, and whatever takes a record from its
// runner raises the lease's generation. So a runner that wakes late writes nothing.
package steprecord

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// Suffix turns the name of an entity collection into that of its step records.
const Suffix = "_steps"

const (
	// AlertAfter is how long a run may stay unfinished before it raises an alert.
	AlertAfter = 24 * time.Hour
	// KeepFor is how long a run keeps its input and answers, and an abandoned one its step list.
	KeepFor = 30 * 24 * time.Hour
)

// State is where a run stands.
type State string

// The service itself goes on with a run in the first three states. The next
// four wait for an operator. The last two are over, and expire.
const (
	Running State = "running"
	// Waiting was interrupted between steps, or an operator has asked for a retry.
	Waiting State = "waiting"
	InDoubt State = "in_doubt"

	Parked   State = "parked"
	Diverged State = "diverged"
	Refused  State = "refused"
	Failed   State = "failed"

	// Declined ended with no step having taken effect. It is kept only to replay its failures.
	Declined  State = "declined"
	Abandoned State = "abandoned"
)

// States lists every state.
func States() []State {
	return []State{Running, Waiting, InDoubt, Parked, Diverged, Refused, Failed, Declined, Abandoned}
}

// Unfinished reports whether somebody, the service or an operator, has yet to see the run through.
func (s State) Unfinished() bool { return s != Declined && s != Abandoned }

// NeedsOperator reports whether the service has stopped trying.
func (s State) NeedsOperator() bool {
	return s == Parked || s == Diverged || s == Refused || s == Failed
}

// Kind is what makes a step safe to send again, if anything does.
type Kind string

// The kinds of step. All but Read are changing steps.
const (
	Keyed      Kind = "keyed"
	Repeatable Kind = "repeatable"
	Unkeyed    Kind = "unkeyed"
	Read       Kind = "read"
)

// Outcome is what is known of a step.
type Outcome string

const (
	// Unknown is a step that may have been sent, and has no answer.
	Unknown Outcome = "unknown"
	// TurnedAway is a step that the provider has not acted on.
	TurnedAway Outcome = "turned_away"
	// Succeeded is a step whose answer is kept.
	Succeeded Outcome = "succeeded"
	// Rejected is a step whose declared failure is kept.
	Rejected Outcome = "rejected"
	// Unkept is a step that succeeded with an answer that could not be stored.
	Unkept Outcome = "unkept"
)

// Lease says who may write to a record.
type Lease struct {
	Generation int64 `bson:"generation"`
	// Runner is random, since generations start again if a record is deleted and made anew.
	// It is zero when nobody has the record.
	Runner int64 `bson:"runner"`
	// Until moves forward with each of the runner's writes.
	Until time.Time `bson:"until"`
}

// Run is a document of the collection.
type Run struct {
	// ID is the call's identity.
	ID        string `bson:"_id"`
	Operation string `bson:"operation"`
	// Entry is the one requested. Creates is the id that a call which names none will give its entry.
	Entry   string `bson:"entry,omitempty"`
	Creates string `bson:"creates,omitempty"`

	State State `bson:"state"`
	// Reason says why the run stopped. It names steps and fields, never a value.
	Reason  string    `bson:"reason,omitempty"`
	Started time.Time `bson:"started"`
	Lease   `bson:",inline"`

	// KeyGeneration counts the retries as not done.
	KeyGeneration int `bson:"keyGeneration,omitempty"`
	// Seed makes the run's ids and sealing keys its own. It is no secret.
	Seed []byte `bson:"seed"`
	// Shape is the digest of the input's type. Each step has its own.
	Shape string `bson:"shape"`
	// Input is a sealed [Input].
	Input []byte `bson:"input,omitempty"`
	Steps []Step `bson:"steps"`

	// Due is when the service next tries to finish the run, and Expires when it deletes the record.
	Due     time.Time `bson:"due,omitempty"`
	Expires time.Time `bson:"expires,omitempty"`
	Alerted time.Time `bson:"alerted,omitempty"`
	// Erased is when all that was sealed was removed.
	Erased time.Time `bson:"erased,omitempty"`
}

// Step is one provider call. Its place is its index plus one.
type Step struct {
	Name  string    `bson:"name"`
	Kind  Kind      `bson:"kind"`
	Shape string    `bson:"shape"`
	Sent  time.Time `bson:"sent"`
	// ResendBy is the end of a keyed step's window, less the margin.
	ResendBy time.Time `bson:"resendBy,omitempty"`
	Outcome  Outcome   `bson:"outcome"`
	// Request is a sealed [Request], and Answer a sealed [Answer].
	Request []byte `bson:"request,omitempty"`
	Answer  []byte `bson:"answer,omitempty"`
}

// Answered reports whether the step is replayed rather than sent.
func (s *Step) Answered() bool { return s.Outcome == Succeeded || s.Outcome == Rejected }

// Unsafe says why sending an unanswered step at this time could repeat its effect, or returns "".
func (s *Step) Unsafe(now time.Time) string {
	switch {
	case s.Outcome == TurnedAway:
	case s.Kind == Unkeyed:
		return "its provider takes no key"
	case s.Kind == Keyed && !now.Before(s.ResendBy):
		return "its provider may have forgotten its key"
	}
	return ""
}

// Parse reads a record.
func Parse(doc bson.Raw) (*Run, error) {
	r := new(Run)
	err := bson.Unmarshal(doc, r)
	if err == nil {
		err = r.check(doc)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return r, nil
}

// check refuses what decodes but would mislead: a step of no known kind would be taken
// for safe to send again, and a record with a part missing could not be claimed or added to.
func (r *Run) check(doc bson.Raw) error {
	for _, name := range []string{"started", "generation", "runner", "until", "steps"} {
		if document.Absent(document.Get(doc, name)) {
			return fmt.Errorf("it has no %s", name)
		}
	}
	if !slices.Contains(States(), r.State) {
		return errors.New("its state is unknown")
	}
	for i, step := range r.Steps {
		if !slices.Contains([]Kind{Keyed, Repeatable, Unkeyed, Read}, step.Kind) ||
			!slices.Contains([]Outcome{Unknown, TurnedAway, Succeeded, Rejected, Unkept}, step.Outcome) {
			return fmt.Errorf("the kind or the outcome of step %d is unknown", i+1)
		}
	}
	return nil
}

// Live reports whether a runner has the record.
func (r *Run) Live(now time.Time) bool { return r.Runner != 0 && now.Before(r.Until) }

// TookEffect reports whether any step has changed something at its provider, or may have.
func (r *Run) TookEffect() bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool {
		return s.Kind != Read && s.Outcome != Rejected && s.Outcome != TurnedAway
	})
}

// Label names the step at an index, for messages.
func Label(index int, name string) string { return fmt.Sprintf("step %d (%s)", index+1, name) }
