package check_test

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/faults/internal/check"
	"github.com/oncebox/oncebox/faults/internal/history"
)

// topUp applies another program's write, whose sender is told the given outcome.
func (s *story) topUp(kind history.Kind, id string, cents int64, outcome history.Outcome) *history.Call {
	call, stored := s.call(kind, cents, id), s.Stored[id]
	stored.ID, stored.TopUps, stored.Balance, stored.Sum = id, stored.TopUps+1, stored.Balance+cents, stored.Sum+call.Mark()
	stored.Moves = append(stored.Moves, history.Move{Call: call.Number, Version: stored.Writes()})
	s.Stored[id] = stored
	if outcome == history.Unknown {
		return s.arrive(call, outcome, history.Reply{})
	}
	return s.arrive(call, outcome, s.read(id))
}

// payment commits a payment that saw its guarantor in the given state.
func (s *story) payment(cents int64, from, to string, guarantor history.State) *history.Call {
	call := s.call(history.Pay, cents, from, to, guarantor.ID)
	states := []history.State{s.credit(call, from, -cents).States[0], s.credit(call, to, cents).States[0], guarantor}
	return s.arrive(call, history.Answered, history.Reply{States: states})
}

func (s *story) refusedPayment(cents int64, ids ...string) {
	s.arrive(s.call(history.Pay, cents, ids...), history.Refused, history.Reply{States: []history.State{s.state(ids[0]), s.state(ids[1]), s.state(ids[2])}})
}

func (s *story) state(id string) history.State {
	state := s.Stored[id].State
	state.ID = id
	return state
}

// concurrently makes the calls overlap in time, so that the clock allows any order of them.
func concurrently(calls ...*history.Call) {
	for _, call := range calls {
		call.Arrivals[0].Began, call.Arrivals[0].Ended = calls[0].Arrivals[0].Began, calls[len(calls)-1].Arrivals[0].Ended
	}
}

// newWalletStory adds sound payments and top-ups to [newStory]. It leaves 50 in each of the wallets "a" and "b".
func newWalletStory() *story {
	s := newStory()
	s.topUp(history.TopUp, "x", 5, history.Answered)
	s.deposit("x", -10)
	s.topUp(history.TopUp, "x", 5, history.Unknown)
	s.arrive(s.call(history.TopUp, 5, "x"), history.Unknown, history.Reply{}) // this one was not applied
	s.deposit("x", -5)

	s.topUp(history.TopUpWallet, "b", 50, history.Answered)
	s.payment(30, "a", "c", s.state("b"))
	s.refusedPayment(21, "a", "c", "b")
	s.topUp(history.TopUpWallet, "a", 10, history.Answered)
	s.payment(5, "c", "a", s.state("missing"))
	s.topUp(history.TopUpWallet, "a", 65, history.Answered)
	return s
}

func TestSoundPaymentsAndTopUpsPass(t *testing.T) {
	s := newWalletStory()
	concurrently(s.payment(50, "a", "c", s.state("b")), s.payment(50, "b", "d", s.state("a")))
	// A payment need not see a top-up that was still under way when it began.
	before := s.state("c")
	concurrently(s.topUp(history.TopUpWallet, "c", 1, history.Answered), s.payment(1, "d", "a", before))
	require.Empty(t, check.History(&s.History, time.Minute))
}

func TestEachBreachAgainstOtherWritersIsFound(t *testing.T) {
	for name, spoil := range map[string]func(*story){
		"a top-up of a wallet is lost": func(s *story) {
			before := maps.Clone(s.Stored)
			s.topUp(history.TopUpWallet, "a", 1, history.Answered)
			s.Stored = before
		},
		"a concurrent call undoes a top-up of an account": func(s *story) {
			before := maps.Clone(s.Stored)
			topUp := s.topUp(history.TopUp, "x", 1, history.Answered)
			s.Stored = before
			concurrently(topUp, s.deposit("x", 1))
		},
		"a payment drops a field that its type lacks": func(s *story) { s.Stored["a"] = history.Stored{State: s.state("a")} },
		"a payment overlooks its guarantor's top-up": func(s *story) {
			before := s.state("b")
			s.topUp(history.TopUpWallet, "b", 1, history.Answered)
			s.payment(1, "a", "c", before)
		},
		"a refusal overlooks a top-up": func(s *story) {
			before := s.read("x")
			s.topUp(history.TopUp, "x", 100, history.Answered)
			s.arrive(s.call(history.Add, -100, "x"), history.Refused, before)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWalletStory()
			spoil(s)
			require.Contains(t, broken(s, time.Minute), check.OtherWriters)
		})
	}
}

func TestATopUpWhoseCentsAloneAreOverwrittenIsFound(t *testing.T) {
	s := newWalletStory()
	stored := s.Stored["a"]
	stored.Balance -= 65
	s.Stored["a"] = stored
	require.Equal(t, []check.Rule{check.ExactlyOnce}, broken(s, time.Minute))
}

func TestPaymentsAreHeldToTheirGuarantee(t *testing.T) {
	s := newWalletStory()
	s.payment(101, "a", "c", s.state("b"))
	require.Equal(t, []check.Rule{check.Linearizable}, broken(s, time.Minute))

	s = newWalletStory()
	s.refusedPayment(100, "a", "c", "b")
	require.Equal(t, []check.Rule{check.Linearizable}, broken(s, time.Minute))
}

// Each entry's own history is sound in these, so no other rule is broken.
func TestEachCycleIsFound(t *testing.T) {
	for name, spoil := range map[string]func(*story){
		"write skew": func(s *story) {
			a, b := s.state("a"), s.state("b")
			concurrently(s.payment(100, "a", "c", b), s.payment(100, "b", "d", a))
		},
		"write skew over missing wallets": func(s *story) {
			e, f := s.state("e"), s.state("f")
			concurrently(s.payment(1, "a", "e", f), s.payment(1, "b", "f", e))
		},
		"a ring of three": func(s *story) {
			a, b, c := s.state("a"), s.state("b"), s.state("c")
			concurrently(s.payment(1, "a", "d", b), s.payment(1, "b", "e", c), s.payment(1, "c", "f", a))
		},
		"a cycle through a top-up": func(s *story) {
			a, b := s.state("a"), s.state("b")
			concurrently(s.payment(1, "a", "c", b), s.topUp(history.TopUpWallet, "b", 1, history.Answered), s.payment(1, "b", "d", a))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newWalletStory()
			spoil(s)
			require.Equal(t, []check.Rule{check.Serializable}, broken(s, time.Minute))
		})
	}
}
