package chain

import "errors"

// MaxHops is the length at which a chain of calls is taken for a loop.
const MaxHops = 32

var (
	// ErrUnrepeatable means that a transition declared `concurrency: retry`
	// called a `once` operation, itself or through others. Its attempts start
	// from different states, so they would not make the same call. Fix the code.
	ErrUnrepeatable = errors.New("a transition with `concurrency: retry` cannot call a `once` operation")

	// ErrLoop means that a chain passed [MaxHops], or that a call was made under
	// the identity of one that is waiting for it. Fix the code.
	ErrLoop = errors.New("the chain of calls loops")
)
