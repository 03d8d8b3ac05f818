package steprun

import (
	"context"

	"github.com/oncebox/oncebox/internal/steprecord"
)

// Moment is one of the boundaries of a step that is sent.
type Moment string

// The moments, in order.
const (
	BeforeRecord Moment = "before it is recorded"
	BeforeSend   Moment = "before it is sent"
	AfterSend    Moment = "before its answer is recorded"
	AfterAnswer  Moment = "after its answer is recorded"
)

// Boundary is a moment of one step.
type Boundary struct {
	Operation, Step string
	Place           int
	Kind            steprecord.Kind
	Moment          Moment
}

// Watch is how tests see boundaries. If it returns true, the run crashes there:
// it forgets all that it has not written, and the arrival starts over.
type Watch func(Boundary) (crash bool)

type watchKey struct{}

// WithWatch returns a context whose calls are watched.
func WithWatch(ctx context.Context, watch Watch) context.Context {
	return context.WithValue(ctx, watchKey{}, watch)
}

// crashed is never modified.
var crashed = interrupted(ErrAgain)

func (u *use) crashes(at Moment) bool {
	return u.watch != nil && u.watch(Boundary{u.call.FullName, u.step.Name, u.index + 1, u.step.Kind, at})
}
