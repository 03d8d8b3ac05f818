package gateway_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/operation"
)

func potClient(remote gateway.Remote) *gateway.Client[Add, Pot] {
	remote.Header = http.Header{"User": {"service"}}
	return must(gateway.NewClient[Add, Pot](remote))
}

// lossy serves h, but hangs up in place of the first replies.
func lossy(t *testing.T, h http.Handler, lost int64) string {
	var seen atomic.Int64
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if seen.Add(1) <= lost {
			h.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		h.ServeHTTP(w, r)
	})).URL
}

func calling(client *gateway.Client[Add, Pot]) hook {
	return func(ctx context.Context, pot *Pot) error {
		_, err := client.Call(ctx, operation.Request{Entry: pot.ID}, Add{Cents: 1})
		return err
	}
}

func TestALostReplyIsAskedForAgain(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	reply, err := potClient(gateway.Remote{URL: lossy(t, &p.mux, 2) + "/pots/{id}"}).Do(t.Context(), operation.Request{ID: "k", Entry: "a"}, Add{Cents: 5})
	ok(t, err)
	equal(t, reply, inbox.Reply[Pot]{Output: Pot{ID: "a", Balance: 5}, Replayed: true})
	p.wantBalance(t, "a", 5)
}

func TestALostReplyOfARouteThatIsNotOnceIsNeverASecondEffect(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	for entry, notOnce := range map[string]bool{"declared": true, "mistaken": false} {
		client := potClient(gateway.Remote{URL: lossy(t, &p.mux, 1) + "/pots/{id}/unguarded", NotOnce: notOnce})
		_, err := client.Call(t.Context(), operation.Request{ID: "k", Entry: entry}, Add{Cents: 5})
		is(t, err, inbox.ErrOutcomeUnknown)
		p.wantBalance(t, entry, 5)
	}
}

func TestTheClientIsHonestAboutWhatItKnows(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	call := func(url string) error {
		_, err := potClient(gateway.Remote{URL: url, Transport: gateway.Transport{MaxTries: 2}}).Call(t.Context(), operation.Request{ID: "k"}, Add{})
		return err
	}
	answering := func(status int, body string) string {
		return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) })).URL
	}
	is(t, call(answering(504, "a proxy gave up")), inbox.ErrOutcomeUnknown)
	is(t, call(answering(200, "<html>")), inbox.ErrOutcomeUnknown)
	is(t, call(answering(429, "slow down")), inbox.ErrUnavailable)
	if err := call(p.URL + "/nowhere"); errors.Is(err, operation.ErrNotFound) || err == nil {
		t.Errorf("a wrong URL gave %v", err)
	}
	// A later try that wrote nothing says nothing of the one whose reply was lost.
	ok(t, p.component.Stop(t.Context()))
	ok(t, p.mux.Operation("POST /pots", p.add, signedIn()))
	is(t, call(lossy(t, &p.mux, 1)+"/pots"), inbox.ErrOutcomeUnknown)
	if err := call(p.URL + "/pots"); errors.Is(err, inbox.ErrOutcomeUnknown) || !errors.Is(err, inbox.ErrStopped) {
		t.Errorf("a stopped component gave %v", err)
	}
}

func TestOddEntriesAndIdentitiesArriveAsTheyAre(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	client := potClient(gateway.Remote{URL: p.URL + "/pots/{id}"})
	reader := must(gateway.NewClient[struct{}, Pot](gateway.Remote{URL: p.URL + "/pots/{id}", Method: "GET"}))
	for _, odd := range []string{".", "..", "a/b", "a b+c?d#e%", `"q", é😀`, "{id}", "\n"} {
		for range 2 {
			_, err := client.Call(t.Context(), operation.Request{ID: chain.ID(odd), Entry: odd}, Add{Cents: 1})
			ok(t, err)
		}
		equal(t, must(reader.Call(t.Context(), operation.Request{Entry: odd}, struct{}{})), Pot{ID: odd, Balance: 1})
	}
	_, err := client.Call(t.Context(), operation.Request{ID: "k", Entry: ".", Version: 2}, Add{})
	is(t, err, operation.ErrStaleVersion)

	sent := p.requests.Load()
	for target, requests := range map[error][]operation.Request{
		inbox.ErrUnstamped:   {{Entry: "a"}},
		operation.ErrInvalid: {{ID: "k"}, {ID: "k", Entry: "a", Limit: 1}},
	} {
		for _, request := range requests {
			_, err := client.Call(t.Context(), request, Add{})
			is(t, err, target)
		}
	}
	equal(t, p.requests.Load(), sent)
}

func TestChainsHoldAcrossProcesses(t *testing.T) {
	t.Parallel()
	front, back := startPots(t), startPots(t)
	call := calling(potClient(gateway.Remote{URL: back.URL + "/pots/{id}"}))
	front.inHandler(func(ctx context.Context, pot *Pot) error {
		err := errors.Join(call(ctx, pot), call(ctx, pot))
		if front.runs.Load() == 1 {
			return errors.New("fails after its calls")
		}
		return err
	})
	post(t, front.URL+"/pots/a", "k", `{"cents":1}`).want(t, 500, "")
	post(t, front.URL+"/pots/a", "k", `{"cents":1}`).want(t, 200, "")
	back.wantBalance(t, "a", 2)
}

func TestARetriedTransitionReachesNoRemoteOnceOperation(t *testing.T) {
	t.Parallel()
	front, middle, back := startPots(t), startPots(t), startPots(t)
	toBack := calling(potClient(gateway.Remote{URL: back.URL + "/pots/{id}"}))
	middle.inHandler(toBack)
	for _, then := range []hook{toBack, calling(potClient(gateway.Remote{URL: middle.URL + "/pots/{id}/unguarded", NotOnce: true}))} {
		front.inHandler(then)
		_, err := front.addRetried.Call(t.Context(), operation.Request{ID: "k", Entry: "a"}, Add{})
		is(t, err, operation.ErrUnrepeatable)
	}
	equal(t, middle.runs.Load(), 1)
	equal(t, back.requests.Load(), 0)
}

func TestALoopThroughHTTPEnds(t *testing.T) {
	t.Parallel()
	p := startPots(t)
	client := potClient(gateway.Remote{URL: p.URL + "/pots/{id}"})
	p.inHandler(calling(client))
	_, err := p.add.Call(t.Context(), operation.Request{ID: "k", Entry: "a"}, Add{})
	is(t, err, chain.ErrLoop)
	equal(t, p.runs.Load(), chain.MaxHops)
}

func TestTheTraceCrossesProcesses(t *testing.T) {
	t.Parallel()
	front, back := startPots(t), startPots(t)
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	front.inHandler(calling(potClient(gateway.Remote{URL: back.URL + "/pots/{id}"})))
	back.inHandler(func(ctx context.Context, _ *Pot) error {
		equal(t, trace.SpanContextFromContext(ctx).TraceID().String(), id)
		return nil
	})
	post(t, front.URL+"/pots/a", "k", `{"cents":1}`, "traceparent", "00-"+id+"-00f067aa0ba902b7-01").want(t, 200, "")
	equal(t, back.runs.Load(), 1)
}
