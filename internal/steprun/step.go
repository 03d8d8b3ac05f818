package steprun

import (
	"context"
	"crypto/sha256"
	"encoding/base32"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/steprecord"
)

const (
	// KeyLength is that of a UUID.
	KeyLength = 36
	// MinKeyLength leaves 80 bits.
	MinKeyLength = 16
	// longestMargin bounds the margin, which is otherwise a tenth of the window.
	longestMargin = time.Hour
)

// Step is what a step is apart from its types.
type Step struct {
	Name, Connection string
	Kind             steprecord.Kind
	Shape            string
	Window           time.Duration
	MaxKeyLength     int
	ReplaysFailures  bool
	LargeOutput      bool
	// Err is what is wrong with the declaration.
	Err error
}

// Exchange is one use of a step.
type Exchange interface {
	// Request encodes the request.
	Request() (bson.RawValue, error)
	// Send calls the provider. A declared failure is an answer, not an error.
	// An answer that cannot be encoded is an [*Unkept].
	Send(ctx context.Context, key string) (steprecord.Answer, error)
	// Accept decodes an answer. exact is false if it was recorded under another shape.
	Accept(answer steprecord.Answer, exact bool) error
}

// Unkept is why a provider's successful answer cannot be stored.
type Unkept struct{ Cause error }

func (u *Unkept) Error() string { return u.Cause.Error() }

func (d *Step) resendBy(sent time.Time) time.Time {
	if d.Kind != steprecord.Keyed {
		return time.Time{}
	}
	return sent.Add(d.Window - min(d.Window/10, longestMargin))
}

// key includes the operation, since an identity is unique only within one inbox.
func (r *Run) key(d *Step, index int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "key %q %q %q %q %q %d %d",
		r.store.Application, r.store.Environment, d.Connection, r.call.FullName, r.call.ID, index+1, r.record.KeyGeneration))
	if d.MaxKeyLength == 0 || d.MaxKeyLength >= KeyLength {
		return asUUID(sum).String()
	}
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:])[:d.MaxKeyLength])
}

// misfit says which rule a step would break by following those made, or returns "".
func (d *Step) misfit(made []*Step) string {
	changing := 0
	for _, other := range made {
		if other.Kind != steprecord.Read {
			changing++
		}
	}
	if d.Kind == steprecord.Read {
		if len(made)-changing == MaxReads {
			return fmt.Sprintf("a run records at most %d reads", MaxReads)
		}
	} else if changing++; changing > MaxChanging {
		return fmt.Sprintf("a run makes at most %d changing steps", MaxChanging)
	}
	for _, step := range append(made[:len(made):len(made)], d) {
		switch {
		case changing < 2:
		case step.Kind == steprecord.Unkeyed:
			return step.Name + " takes no key and is not safe to repeat, so it must be its run's only changing step"
		case step.LargeOutput:
			return step.Name + " has a large output, so its run may have only one changing step"
		}
	}
	return ""
}

// Path checks one way through an operation's steps, and returns those that a run would record.
func Path(steps []*Step) (recorded []steprecord.StepShape, err error) {
	var made []*Step
	for _, d := range steps {
		if d.Err != nil {
			return nil, d.Err
		}
		if d.Kind == steprecord.Read && len(made) == 0 {
			continue
		}
		if rule := d.misfit(made); rule != "" {
			return nil, fmt.Errorf("%w: %s: %s", ErrMisuse, steprecord.Label(len(made), d.Name), rule)
		}
		made, recorded = append(made, d), append(recorded, steprecord.StepShape{Name: d.Name, Shape: d.Shape})
	}
	return recorded, nil
}
