package service

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

// arrivalLimit is how long a caller's context lasts.
const arrivalLimit = 20 * time.Second

// Request is one arrival of a call.
type Request struct {
	history.Order
	// Apart sends it to a second instance of the component in the process, whose groups few contended calls join.
	Apart bool
	// Cancel makes the caller give up CancelAfter its handler has returned.
	Cancel      bool
	CancelAfter time.Duration
	// Dawdle makes the first run of its handler wait, so that a duplicate can overtake it.
	Dawdle time.Duration
}

// Send makes a call to an instance in this process.
func (s *Service) Send(request Request) history.Result {
	if request.Kind.OverHTTP() {
		return s.endpoint.post(request)
	}
	ctx, cancel := context.WithTimeout(context.Background(), arrivalLimit)
	defer cancel()
	if request.Kind.Outside() {
		return s.topUp(ctx, request.Order)
	}
	w := &watcher{request: request, cancel: cancel}
	reply, err := s.call(context.WithValue(ctx, watcherKey{}, w), request.Order, request.Apart)
	result := history.Result{Outcome: outcome(err), Reply: reply.Output, Cancelled: errors.Is(err, context.Canceled)}
	result.Lost, result.Dawdled = errors.Is(err, inbox.ErrConflict), w.dawdled
	switch {
	case reply.Replayed:
		result.Outcome = history.Replayed
	case errors.Is(err, errInsufficient):
		result.Outcome, result.Reply.States = history.Refused, w.refusedOn
	case errors.Is(err, operation.ErrNotFound) && request.Kind == history.Label:
		result.Outcome, result.Reply.States = history.Refused, []history.State{{ID: request.Entries[0]}}
	case errors.Is(err, step.ErrParked) && request.Kind == history.Unkeyed:
		result.Outcome = history.Parked
	case result.Outcome == history.Unexpected:
		result.Error = err.Error()
	}
	return result
}

func (s *Service) call(ctx context.Context, order history.Order, apart bool) (inbox.Reply[history.Reply], error) {
	accounts := s.accounts
	if apart {
		accounts = s.apart
	}
	request := operation.Request{ID: chain.Of("faults", strconv.Itoa(order.Number))}
	in := inputOf(order)
	if order.Kind == history.Transfer {
		request.Entries = order.Entries
	} else if len(order.Entries) > 0 {
		request.Entry, in.Others = order.Entries[0], order.Entries[1:]
	}
	switch order.Kind {
	case history.Once:
		return s.purses.add(ctx, request.ID, request.Entry, in)
	case history.Pay:
		return s.wallets.pay(ctx, request.ID, order.Entries, in)
	case history.Label:
		reply, err := accounts.label.Do(ctx, request, in)
		return inbox.Reply[history.Reply]{Output: history.Reply{States: []history.State{reply.Output}}, Replayed: reply.Replayed}, err
	}
	return accounts.replying[order.Kind].Do(ctx, request, in)
}

// outcome takes an error at its documented word.
func outcome(err error) history.Outcome {
	passing := []error{step.ErrInDoubt, inbox.ErrUnavailable, inbox.ErrConflict, context.Canceled, context.DeadlineExceeded}
	switch {
	case err == nil:
		return history.Answered
	case errors.Is(err, inbox.ErrOutcomeUnknown):
		return history.Unknown
	case errors.Is(err, step.ErrParked), errors.Is(err, step.ErrDiverged): // these wrap their causes
	case slices.ContainsFunc(passing, func(kind error) bool { return errors.Is(err, kind) }):
		return history.Failed
	}
	return history.Unexpected
}

// watcher follows an arrival into its handler.
type watcher struct {
	request   Request
	cancel    context.CancelFunc
	refusedOn []history.State
	dawdled   time.Duration
}

type watcherKey struct{}

func unwatched(ctx context.Context) context.Context { return context.WithValue(ctx, watcherKey{}, nil) }

func dawdle(ctx context.Context) {
	if w, watched := ctx.Value(watcherKey{}).(*watcher); watched && w.dawdled == 0 {
		time.Sleep(w.request.Dawdle)
		w.dawdled = w.request.Dawdle
	}
}

// refuse notes the states that a refusal rests on, so that it can be checked like a read.
func refuse(ctx context.Context, states ...history.State) (history.Reply, error) {
	if w, watched := ctx.Value(watcherKey{}).(*watcher); watched {
		w.refusedOn = states
	}
	return history.Reply{}, errInsufficient
}

func answer(ctx context.Context, states ...history.State) (history.Reply, error) {
	aboutToCommit(ctx)
	return history.Reply{States: states, Run: rand.Int64N(1 << 53)}, nil
}

func aboutToCommit(ctx context.Context) {
	switch w, watched := ctx.Value(watcherKey{}).(*watcher); {
	case !watched || !w.request.Cancel:
	case w.request.CancelAfter == 0:
		w.cancel()
	default:
		time.AfterFunc(w.request.CancelAfter, w.cancel)
	}
}
