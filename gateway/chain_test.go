package gateway_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/outbox"
)

func TestATransitionThatGotHalfwayInvitesNoRetry(t *testing.T) {
	t.Parallel()
	p, other := startPots(t), startPots(t)
	client := &http.Client{Transport: &gateway.Transport{MaxTries: 2}}
	for entry, nested := range map[string]*operation.Operation[Add, Pot]{"once": other.add, "unguarded": other.addUnguarded, "remote": nil} {
		call := potClient(gateway.Remote{URL: other.URL + "/pots/{id}/unguarded", NotOnce: true}).Call
		if nested != nil {
			call = nested.Call
		}
		p.inHandler(func(ctx context.Context, _ *Pot) error {
			must(call(ctx, operation.Request{Entry: entry}, Add{Cents: 1}))
			return inbox.ErrConflict
		})
		a := do(t, client, must(http.NewRequestWithContext(t.Context(), "POST", p.URL+"/pots/a/unguarded", strings.NewReader(`{"cents":1}`))))
		equal(t, a.want(t, 500, "outcome-unknown").header.Get("Retry-After"), "")
		other.wantBalance(t, entry, 1)
	}

	p.inHandler(func(ctx context.Context, _ *Pot) error {
		must(other.observe.Call(ctx, operation.Request{Entry: "once"}, struct{}{}))
		return inbox.ErrConflict
	})
	equal(t, post(t, p.URL+"/pots/a/unguarded", "k", `{"cents":1}`).want(t, 409, "conflict").header.Get("Retry-After"), "1")
}

func TestAStoppingComponentLetsInOnlyWhatItsOwnCallsNeed(t *testing.T) {
	t.Parallel()
	p, other := startPots(t), startPots(t)
	read := func(ctx context.Context, _ *Pot) error {
		_, err := p.observe.Call(ctx, operation.Request{Entry: "b"}, struct{}{})
		return err
	}
	other.inHandler(read)
	entered, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 2)
	p.inHandler(func(ctx context.Context, _ *Pot) error {
		close(entered)
		<-release
		_, err := other.addUnguarded.Call(ctx, operation.Request{Entry: "a"}, Add{})
		return err
	})
	go func() {
		_, err := p.add.Call(t.Context(), operation.Request{ID: "k", Entry: "a"}, Add{Cents: 1})
		done <- err
	}()
	<-entered
	go func() { done <- p.component.Stop(t.Context()) }()
	for read(t.Context(), nil) == nil {
		runtime.Gosched()
	}

	ask(t, "GET", p.URL+"/pots/b", "", "Oncebox-Hops", "1").want(t, 503, "stopped")
	post(t, other.URL+"/pots/b", "k", `{"cents":1}`).want(t, 503, "stopped")
	close(release)
	ok(t, <-done)
	ok(t, <-done)
}

func TestAClientsHopsCannotStrandAnEvent(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	p.inHandler(func(ctx context.Context, pot *Pot) error { return outbox.Emit(ctx, "added", pot) })
	for hops, status := range map[int]int{16: 200, 17: 508, 30: 508} {
		post(t, p.URL+"/pots/a", fmt.Sprint(hops), `{"cents":1}`, "Oncebox-Hops", fmt.Sprint(hops)).want(t, status, "")
	}
	p.wantBalance(t, "a", 1)
}
