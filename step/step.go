// Package step lets an operation make several calls to providers, such as a
// payment service, so that none takes effect twice and none is lost track of.
//
// Each call is a [Step]. It is recorded before it is sent, and so is its answer.
// When the operation runs again, the answered steps are replayed and the rest
// are sent under the keys they had. The operation must declare `steps: true`.
package step

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/steprun"
)

const (
	// MaxChanging bounds the changing steps of a run, and MaxReads the reads after the first of them.
	MaxChanging = steprun.MaxChanging
	MaxReads    = steprun.MaxReads
	// MaxAnswer bounds a recorded answer, and MaxInput the input of an operation with steps, in bytes as stored.
	MaxAnswer = steprun.MaxAnswer
	MaxInput  = steprun.MaxInput
)

// Step is one kind of call to a provider. Make it once and share it: it is safe for concurrent use.
type Step[Req, Resp any] struct {
	declared  steprun.Step
	send      func(context.Context, string, Req) (Resp, error)
	requests  codec.Codec[Req]
	responses codec.Codec[Resp]
}

// New declares a step. Its name is stored with each run, so keep it from one build to the next.
//
// send makes the call, and passes key to the provider as its idempotency key.
// It returns the response, a [*Failure] for the provider's definite "no", or one
// of the errors that classify a provider's reply. Any other error, and a panic,
// leaves the step in doubt. [CheckResponse] classifies HTTP responses.
//
// A declaration that is wrong, or a type that would not survive storage, is
// reported by Do before anything is sent.
func New[Req, Resp any](name string, provider Provider, send func(ctx context.Context, key string, request Req) (Resp, error)) *Step[Req, Resp] {
	s := &Step[Req, Resp]{declared: provider.declare(name), send: send}
	d, plans := &s.declared, new(codec.Plans)
	d.Shape = steprun.Shape(string(d.Kind)+" "+d.Connection, reflect.TypeFor[Req](), reflect.TypeFor[Resp]())
	var sendErr, requestErr, responseErr error
	if send == nil {
		sendErr = errors.New("its function is nil")
	}
	s.requests, requestErr = codec.For[Req](plans)
	s.responses, responseErr = codec.For[Resp](plans)
	if err := errors.Join(d.Err, sendErr, requestErr, responseErr); err != nil {
		d.Err = fmt.Errorf("step %.100q: %w", name, err)
	}
	return s
}

// Do sends the step, or replays its recorded answer. The first answer has been
// through storage too, so the two are equal.
//
// A [*Failure] is the handler's to deal with, as is any error of a read that no
// change precedes. After every other error the run sends and commits nothing
// more, and the call ends with that error whatever the handler returns.
func (s *Step[Req, Resp]) Do(ctx context.Context, request Req) (Resp, error) {
	x := &exchange[Req, Resp]{step: s, request: request}
	if err := steprun.Do(ctx, &s.declared, x); err != nil {
		var none Resp
		return none, err
	}
	return x.response, x.failure
}

// Declared is a [Step] of any types.
type Declared interface{ Declaration() Declaration }

// Declaration is what a step is apart from its types.
type Declaration struct {
	Name string
	// Kind says whether the step is a read, or whether its provider takes a key.
	Kind string
	// Shape is a digest of its kind, its connection and the structure of its types.
	Shape       string
	LargeOutput bool
	// Err is what is wrong with it, or nil.
	Err error
}

// Declaration implements [Declared].
func (s *Step[Req, Resp]) Declaration() Declaration {
	d := &s.declared
	return Declaration{Name: d.Name, Kind: string(d.Kind), Shape: d.Shape, LargeOutput: d.LargeOutput, Err: d.Err}
}

// Now is when the run that ctx belongs to began, in UTC and to the millisecond.
// It is the same on every rerun. Outside an operation with steps it is the time.
func Now(ctx context.Context) time.Time {
	if scope := steprun.ScopeOf(ctx); scope != nil {
		return scope.Now()
	}
	return time.UnixMilli(time.Now().UnixMilli()).UTC()
}

// NewID returns a new id of 32 hex digits. A rerun gets the same ids in the same
// order. They are no secret from whoever can read the run's record. Outside an
// operation with steps it is simply a new id.
func NewID(ctx context.Context) string {
	if scope := steprun.ScopeOf(ctx); scope != nil {
		return scope.NewID()
	}
	return string(chain.New())
}
