package operation

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/manifest"
)

// Operation is a bound operation. It is safe for concurrent use.
type Operation[In, Out any] struct {
	binding  *binding
	serve    server[In, Out]
	inputs   codec.Codec[In]
	inputErr error
	replies  codec.Codec[Out]
	// replyLayout serves the replies that are made from an entity.
	replyLayout layout
	// noDefaults is set if the input is a changeset.
	noDefaults bool
	// keptInputs is set if the operation declares `steps`.
	keptInputs codec.Codec[In]
}

// Call makes a call and waits for its reply. A reply, first or replayed, rests
// only on durable writes. Any error but inbox.ErrOutcomeUnknown means that this
// arrival changed nothing, apart from what its steps did at their providers.
func (o *Operation[In, Out]) Call(ctx context.Context, request Request, in In) (Out, error) {
	reply, err := o.Do(ctx, request, in)
	return reply.Output, err
}

// Do is Call for a caller that must know a replay from a first reply.
func (o *Operation[In, Out]) Do(ctx context.Context, request Request, in In) (inbox.Reply[Out], error) {
	return o.arrive(ctx, request, func() (In, error) { return o.checkInput(in) })
}

// Callable is an operation of any types, as a gateway or a receiver sees it.
type Callable interface {
	// FullName is the component's id and the operation's name, such as "tea.pots.charge".
	FullName() string
	// Declaration is the manifest's, with the type and scope of the handler.
	Declaration() manifest.Operation
	// CallJSON is Call with JSON for the input and the reply. Empty input is no input.
	CallJSON(ctx context.Context, request Request, input []byte) (inbox.Reply[json.RawMessage], error)
}

// FullName implements [Callable].
func (o *Operation[In, Out]) FullName() string { return o.binding.fullName }

// Declaration implements [Callable].
func (o *Operation[In, Out]) Declaration() manifest.Operation { return o.binding.declared }

// CallJSON implements [Callable].
func (o *Operation[In, Out]) CallJSON(ctx context.Context, request Request, input []byte) (inbox.Reply[json.RawMessage], error) {
	reply, err := o.arrive(ctx, request, func() (In, error) { return o.parseInput(input) })
	if err != nil {
		return inbox.Reply[json.RawMessage]{}, err
	}
	output, err := json.Marshal(&reply.Output)
	if err != nil {
		err = fmt.Errorf("%s: the call succeeded, but its reply is not JSON: %w", o.FullName(), err)
	}
	return inbox.Reply[json.RawMessage]{Output: output, Replayed: reply.Replayed}, err
}
