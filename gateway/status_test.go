package gateway_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

func TestEveryErrorHasItsStatusAndRevealsNothing(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	reported := make(chan error, 2)
	ok(t, p.mux.Operation("POST /watched/{id}", p.add, gateway.Config{Caller: userHeader, OnError: func(_ *http.Request, err error) { reported <- err }}))
	client := potClient(gateway.Remote{URL: p.URL + "/pots/{id}", Transport: gateway.Transport{MaxTries: 1}})
	for _, c := range []struct {
		err    error
		status int
		retry  bool
	}{
		{inbox.ErrOutcomeUnknown, 503, true}, {inbox.ErrUnavailable, 503, true}, {inbox.ErrOverloaded, 503, true},
		{inbox.ErrStopped, 503, true}, {context.DeadlineExceeded, 503, true}, {context.Canceled, 503, true},
		{inbox.ErrConflict, 409, true}, {operation.ErrUnique, 409, false},
		{operation.ErrInvalid, 400, false}, {operation.ErrNotFound, 404, false}, {operation.ErrStaleVersion, 412, false},
		{operation.Refuse("INSUFFICIENT_FUNDS"), 422, false}, {inbox.ErrInputChanged, 422, false},
		{inbox.ErrIdentityReused, 422, false}, {inbox.ErrTooLarge, 422, false},
		{step.ErrParked, 500, false}, {step.ErrDiverged, 409, false}, {step.ErrInDoubt, 503, true},
		{step.ErrMisuse, 500, false}, {&step.Failure{Detail: "secret"}, 422, false},
		{inbox.ErrUnstamped, 500, false}, {inbox.ErrDamagedRecord, 500, false}, {inbox.ErrPanic, 500, false},
		{inbox.ErrInTransaction, 500, false}, {inbox.ErrAborted, 500, false}, {inbox.ErrNoTransactions, 500, false},
		{operation.ErrInvalidEntity, 500, false}, {operation.ErrUndeclaredRefusal, 500, false},
		{chain.ErrUnrepeatable, 500, false}, {chain.ErrLoop, 500, false}, {errors.New("secret"), 500, false},
	} {
		p.inHandler(func(context.Context, *Pot) error {
			return fmt.Errorf("secret: %w: secret", fmt.Errorf("secret: %w", c.err))
		})
		a := post(t, p.URL+"/watched/a", "k", `{"cents":1}`)
		if a.status != c.status || (a.header.Get("Retry-After") != "") != c.retry || strings.Contains(a.body, "secret") {
			t.Errorf("%v: got %d %v %s", c.err, a.status, a.header, a.body)
		}
		if a.status >= 500 {
			is(t, <-reported, c.err)
		}
		if a.status == 500 && !errors.Is(c.err, step.ErrParked) {
			equal(t, a.problem(t), gateway.Problem{Title: "Internal Server Error", Status: 500, Reason: "internal"})
			continue
		}
		_, err := client.Call(t.Context(), operation.Request{ID: "k", Entry: "a"}, Add{Cents: 1})
		is(t, err, c.err)
		equal(t, errors.Is(err, inbox.ErrOutcomeUnknown), errors.Is(c.err, inbox.ErrOutcomeUnknown) || errors.Is(c.err, step.ErrInDoubt))
	}
	p.wantBalance(t, "a", 0)
}

func TestAnUnfinishedCallIsNotShownAsItsCause(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	cause := errors.Join(operation.Refuse("INSUFFICIENT_FUNDS"), inbox.ErrUnavailable, step.Fail("declined"))
	for reason, err := range map[string]error{
		"parked": step.ErrParked, "diverged": step.ErrDiverged, "step-in-doubt": step.ErrInDoubt, "internal": step.ErrMisuse, "outcome-unknown": inbox.ErrOutcomeUnknown,
	} {
		p.inHandler(func(context.Context, *Pot) error { return errors.Join(cause, err) })
		equal(t, post(t, p.URL+"/pots/a", "k", `{"cents":1}`).problem(t).Reason, reason)
	}
}

func TestDoubtInvitesNoRetryWithoutOnce(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	p.inHandler(func(context.Context, *Pot) error { return inbox.ErrOutcomeUnknown })
	equal(t, post(t, p.URL+"/pots/a/unguarded", "k", `{"cents":1}`).want(t, 500, "outcome-unknown").header.Get("Retry-After"), "")
}

func TestAnEffectThatGotHalfwayInvitesNoRetry(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	p.inHandler(func(_ context.Context, pot *Pot) error {
		if pot.ID == "second" {
			return inbox.ErrUnavailable
		}
		return nil
	})
	front := operation.NewComponent(nil, must(manifest.Parse([]byte("name: front"))), operation.Config{})
	both := operation.StatelessEffect(front, "both", func(ctx context.Context, in Add) (Pot, error) {
		must(p.add.Call(ctx, operation.Request{Entry: "first"}, in))
		return p.add.Call(ctx, operation.Request{Entry: "second"}, in)
	})
	ok(t, p.mux.Operation("POST /both", both, gateway.Config{}))
	post(t, p.URL+"/both", "k", `{"cents":1}`).want(t, 503, "stopped")
	ok(t, front.Start(t.Context()))
	equal(t, post(t, p.URL+"/both", "k", `{"cents":1}`).want(t, 500, "outcome-unknown").header.Get("Retry-After"), "")
	p.wantBalance(t, "first", 1)
}

func TestOnlyTheRoutesOwnComplaintsAreShown(t *testing.T) {
	t.Parallel()
	p, other := startPots(t), startPots(t)
	attempt := func(then hook) answer {
		p.inHandler(then)
		return post(t, p.URL+"/pots/a", "k", `{"cents":1}`)
	}
	nested := func(request operation.Request) hook {
		return func(ctx context.Context, _ *Pot) error {
			_, err := other.addUnguarded.Call(ctx, request, Add{})
			return err
		}
	}
	equal(t, attempt(nested(operation.Request{Limit: 1})).want(t, 400, "").problem(t).Detail, "the request is not valid")
	equal(t, attempt(nested(operation.Request{Entry: "secret", Version: 1})).want(t, 404, "").problem(t).Detail, "no such entry")
	attempt(func(context.Context, *Pot) error { return fmt.Errorf("%w: too late", operation.ErrInvalid) }).want(t, 400, `"detail":"too late"`)
	attempt(func(context.Context, *Pot) error {
		return fmt.Errorf("secret: %w: secret", fmt.Errorf("%w: too early", operation.ErrInvalid))
	}).want(t, 400, `"detail":"too early"`)

	// The nested call has the route's own name, or no name before its error.
	other.inHandler(func(context.Context, *Pot) error { return fmt.Errorf("%w: secret", operation.ErrInvalid) })
	for _, request := range []operation.Request{{Limit: 1}, {Entry: "b"}} {
		equal(t, attempt(func(ctx context.Context, _ *Pot) error {
			_, err := other.add.Call(ctx, request, Add{})
			return err
		}).want(t, 400, "").problem(t).Detail, "the request is not valid")
	}
	attempt(func(context.Context, *Pot) error { return &gateway.Problem{Status: 403, Detail: "not yours"} }).want(t, 403, "not yours")
	equal(t, attempt(func(context.Context, *Pot) error { panic("secret") }).want(t, 500, "").problem(t).Detail, "")
	equal(t, attempt(func(context.Context, *Pot) error { return operation.Refuse("SECRET") }).want(t, 500, "").problem(t).Code, "")

	// Another service's 401 is about our credentials, not our caller's.
	unnamed := must(gateway.NewClient[Add, Pot](gateway.Remote{URL: other.URL + "/pots/{id}"}))
	attempt(func(ctx context.Context, _ *Pot) error {
		_, err := unnamed.Call(ctx, operation.Request{Entry: "b"}, Add{})
		return err
	}).want(t, 500, "internal")
}

func is(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got %v, want %v", err, target)
	}
}
