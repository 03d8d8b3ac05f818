// Package history is what the workload writes down and the checker reads.
package history

import (
	"fmt"
	"slices"
	"time"
)

// Kind is the way by which a call reaches its entries.
type Kind uint8

const (
	// Add is a `once` transition with `concurrency: retry`. It refuses to overdraw.
	Add Kind = iota
	// AddOrLose is Add with `concurrency: none`.
	AddOrLose
	// Open is a `once` transition that creates its entry.
	Open
	// Label is a `once` assignment. It refuses an entry that does not exist.
	Label
	// Observe reads an entry.
	Observe
	// Transfer moves cents from its first entry to its second. A set cannot be `once`, so it is sent only once.
	Transfer
	// Chain adds to its first entry, and calls Add on the others from goroutines.
	Chain
	// Once is Add through inbox.Once, on a collection of its own.
	Once
	// Post is a deposit through gateway.Handler.
	Post
	// Middleware is a deposit, as Once makes it, by an HTTP handler behind gateway.Middleware.
	Middleware
	// Steps is a deposit that makes two keyed steps at the provider.
	Steps
	// Unkeyed is a deposit with one step that has no key, so a doubt parks it.
	Unkeyed
	// Pay moves cents from its first wallet to its second, as tracked documents. It only reads the third, a
	// guarantor's, and refuses unless the first and the third together have that much.
	Pay
	// TopUp is a deposit into an account by a plain write, which Oncebox has no part in. It is sent only once.
	TopUp
	// TopUpWallet is TopUp for a wallet.
	TopUpWallet

	// Kinds is how many there are.
	Kinds
)

func (k Kind) String() string {
	return [...]string{"add", "addOrLose", "open", "label", "observe", "transfer", "chain", "once", "post", "middleware", "steps", "unkeyed",
		"pay", "topUp", "topUpWallet"}[k]
}

// Remembered reports whether a call of this kind may be sent again.
func (k Kind) Remembered() bool { return k != Observe && !k.Traced() }

// Traced reports whether a call of this kind leaves a [Move] in its entries, which settles it if its reply is lost.
func (k Kind) Traced() bool { return k == Transfer || k.Outside() }

// Outside reports whether a call of this kind is another program's write.
func (k Kind) Outside() bool { return k == TopUp || k == TopUpWallet }

// OverHTTP reports whether a call of this kind goes through the gateway.
func (k Kind) OverHTTP() bool { return k == Post || k == Middleware }

// HasSteps reports whether a call of this kind goes to the provider. The service may then finish it with no caller.
func (k Kind) HasSteps() bool { return k == Steps || k == Unkeyed }

// Order is what every arrival of a call asks for.
type Order struct {
	// Number stands for the call's identity.
	Number  int
	Kind    Kind
	Entries []string
	Cents   int64
}

// Mark is what the call adds to the Sum of each entry that it changes. Marks look
// random and take 40 bits, so a lost call and a repeated one do not cancel out.
func (o Order) Mark() int64 {
	mixed := uint64(o.Number+1) * 0x9e3779b97f4a7c15
	mixed = (mixed ^ mixed>>31) * 0xbf58476d1ce4e5b9
	return int64(mixed>>24 | 1)
}

// Changes reports whether the call, if it commits, changes the entry at this place among its own.
func (o Order) Changes(place int) bool { return o.Kind != Observe && (o.Kind != Pay || place < 2) }

// Emits reports whether the call's write comes with an event.
func (o Order) Emits() bool { return (o.Kind == Add || o.Kind == Post) && o.Number%8 == 0 }

func (o Order) String() string {
	return fmt.Sprintf("call %d (%s %d on %v)", o.Number, o.Kind, o.Cents, o.Entries)
}

// State is an entry after some writes. Version counts those of calls, and TopUps those of other programs.
type State struct {
	ID      string `json:"id"`
	Version int64  `json:"VERSION"`
	Balance int64  `json:"balance"`
	Sum     int64  `json:"sum"`
	Label   int64  `json:"label"`
	TopUps  int64  `json:"topUps"`
}

// Writes is the state's place in its entry's history. It is 0 for an entry that does not exist.
func (s State) Writes() int64 { return s.Version + s.TopUps }

// Reply has a state for each entry: the one that the call left, read or was refused on.
type Reply struct {
	States []State `json:"states"`
	// Run differs for each run of a handler, so only a true replay equals the first reply.
	Run int64 `json:"run"`
	// Receipts are the provider's, one for each step.
	Receipts []int64 `json:"receipts,omitempty"`
}

// Equal reports whether two replies are the same.
func (r Reply) Equal(other Reply) bool {
	return r.Run == other.Run && slices.Equal(r.States, other.States) && slices.Equal(r.Receipts, other.Receipts)
}

// Outcome is what one arrival was told.
type Outcome uint8

const (
	// Unknown may have taken effect: the service said so, or never answered.
	Unknown Outcome = iota
	Answered
	Replayed
	Refused
	// Failed is an error which promises that the arrival changed nothing.
	Failed
	// Parked is a call with an unkeyed step that was left to an operator. It changed no entry.
	Parked
	// Unexpected is an error that no fault should cause.
	Unexpected
)

// Acknowledged reports whether the caller got a reply.
func (o Outcome) Acknowledged() bool { return o == Answered || o == Replayed }

// Result is a service's answer to one arrival.
type Result struct {
	Outcome Outcome
	Reply   Reply
	Error   string
	// Cancelled is set if the caller's cancellation ended the arrival.
	Cancelled bool
	// Lost is set if the arrival failed for a race that it lost.
	Lost bool
	// Dawdled is how long its handler waited before it did anything.
	Dawdled time.Duration
}

// Arrival is one sending of a call. Times count from the start of the run, on the driver's clock.
type Arrival struct {
	Began, Ended time.Duration
	Result
}

// Call is an order and all that came of it.
type Call struct {
	Order
	Arrivals []Arrival
}

// Acknowledgement returns the earliest arrival to get a reply, or nil.
func (c *Call) Acknowledgement() (first *Arrival) {
	for i := range c.Arrivals {
		if a := &c.Arrivals[i]; a.Outcome.Acknowledged() && (first == nil || a.Ended < first.Ended) {
			first = a
		}
	}
	return first
}

// Doubted reports whether any arrival's outcome is unknown.
func (c *Call) Doubted() bool {
	return slices.ContainsFunc(c.Arrivals, func(a Arrival) bool { return a.Outcome == Unknown })
}

// Move says which call wrote a version. It is an event's payload, and the trace that a transfer or a top-up
// leaves in its entries. In a trace, Version is the entry's [State.Writes].
type Move struct {
	Call    int   `json:"call"`
	Version int64 `json:"version"`
}

// Stored is an entry as MongoDB holds it after the run.
type Stored struct {
	State
	Moves []Move
}

// Sending is one request that reached the provider.
type Sending struct {
	Call, Step    int
	Key, Instance string
	// Run is the ticket that the handler drew when it began, and At is when the request came, on the same count.
	Run, At int64
	// Receipt is new for each effect.
	Receipt int64
}

// History is the evidence of one run.
type History struct {
	Calls []*Call
	// Stored has the accounts, purses and wallets, and Journal the events applied for each account.
	Stored, Journal map[string]Stored
	Sendings        []Sending
}

// Applied counts the events in the journal.
func (h *History) Applied() (count int) {
	for _, page := range h.Journal {
		count += len(page.Moves)
	}
	return count
}
