package gateway_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/operation"
)

// provider answers in memory, so that a test's clock can run ahead.
type provider struct {
	// statuses answer the tries in turn, and the last repeats. Zero never answers.
	statuses   []int
	retryAfter string

	mu           sync.Mutex
	keys, bodies []string
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keys, p.bodies = append(p.keys, r.Header.Get(gateway.KeyHeader)), append(p.bodies, string(must(io.ReadAll(r.Body))))
	status := p.statuses[min(len(p.keys), len(p.statuses))-1]
	if status == 0 {
		<-r.Context().Done()
		return nil, context.Cause(r.Context())
	}
	w := httptest.NewRecorder()
	w.Header().Set("Retry-After", p.retryAfter)
	w.Header().Set("Location", "/moved")
	w.WriteHeader(status)
	response := w.Result()
	response.Request = r
	return response, nil
}

func (p *provider) send(ctx context.Context, method, path string, body io.Reader) (status int, err error) {
	client := http.Client{Transport: &gateway.Transport{Base: p}}
	response, err := client.Do(must(http.NewRequestWithContext(ctx, method, "http://provider.invalid"+path, body)))
	if err != nil {
		return 0, err
	}
	return response.StatusCode, response.Body.Close()
}

func TestRetriesKeepOneKeyAndAreBounded(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		statuses    []int
		retryAfter  string
		tries, last int
		least       time.Duration
	}{
		"passing errors":        {[]int{503, 429, 502, 200}, "", 4, 200, 0},
		"a lasting one":         {[]int{503}, "", 10, 503, 0},
		"a pause in seconds":    {[]int{409, 201}, "7", 2, 201, 7 * time.Second},
		"a pause to a date":     {[]int{503, 200}, "Sat, 01 Jan 2000 00:00:20 GMT", 2, 200, 20 * time.Second},
		"too long a pause":      {[]int{503, 200}, "99999999999999999999", 1, 503, 0},
		"a conflict that lasts": {[]int{409, 200}, "", 1, 409, 0},
		"an internal error":     {[]int{500, 200}, "", 1, 500, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, began := &provider{statuses: c.statuses, retryAfter: c.retryAfter}, time.Now()
				equal(t, must(p.send(t.Context(), "POST", "/", io.MultiReader(strings.NewReader("body")))), c.last)
				equal(t, len(p.keys), c.tries)
				equal(t, len(p.keys[0]), 32)
				for i := range p.keys {
					equal(t, p.keys[i]+p.bodies[i], p.keys[0]+"body")
				}
				if took := time.Since(began); took < c.least || took > time.Minute {
					t.Errorf("took %v", took)
				}
			})
		})
	}
}

func TestASilentServerEndsInDoubt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		_, err := (&provider{statuses: []int{0}}).send(t.Context(), "POST", "/", http.NoBody)
		is(t, err, inbox.ErrOutcomeUnknown)
		_, err = (&provider{statuses: []int{0}}).send(t.Context(), "GET", "/", http.NoBody)
		is(t, err, inbox.ErrUnavailable)
	})
}

func TestAFailedDialLeavesNoDoubt(t *testing.T) {
	t.Parallel()
	server := serve(t, http.NotFoundHandler())
	base := &http.Transport{DialContext: (&net.Dialer{Deadline: time.Unix(1, 0)}).DialContext}
	_, err := potClient(gateway.Remote{URL: server.URL, NotOnce: true, Transport: gateway.Transport{Base: base}}).Call(t.Context(), operation.Request{}, Add{})
	is(t, err, inbox.ErrUnavailable)
	equal(t, errors.Is(err, inbox.ErrOutcomeUnknown), false)
}

func TestKeysDeriveFromTheCallBeingServed(t *testing.T) {
	t.Parallel()
	run := func(call *lineage.Invocation, paths ...string) []string {
		p, ctx := &provider{statuses: []int{200}}, lineage.Serve(t.Context(), call)
		for _, path := range paths {
			must(p.send(ctx, "POST", path, http.NoBody))
		}
		return p.keys
	}
	first, rerun := run(&lineage.Invocation{ID: "call"}, "/a", "/a", "/b"), run(&lineage.Invocation{ID: "call"}, "/b", "/a", "/a")
	equal(t, [3]string(first), [3]string{rerun[1], rerun[2], rerun[0]})
	equal(t, len(map[string]bool{first[0]: true, first[1]: true, first[2]: true, run(&lineage.Invocation{ID: "other"}, "/a")[0]: true}), 4)

	p, retried := &provider{statuses: []int{200}}, lineage.Serve(t.Context(), &lineage.Invocation{ID: "call", Retried: true})
	_, err := p.send(retried, "POST", "/", http.NoBody)
	is(t, err, chain.ErrUnrepeatable)
	must(p.send(retried, "GET", "/", http.NoBody))
	equal(t, [1]string(p.keys), [1]string{""})
}

func TestARedirectAndAStatedKeyKeepTheKey(t *testing.T) {
	t.Parallel()
	p := &provider{statuses: []int{307, 200}}
	must(p.send(t.Context(), "POST", "/", strings.NewReader("body")))
	equal(t, p.keys[1], p.keys[0])

	r := must(http.NewRequest("POST", "http://provider.invalid", http.NoBody))
	r.Header.Set(gateway.KeyHeader, "mine")
	do(t, &http.Client{Transport: &gateway.Transport{Base: p}}, r)
	equal(t, p.keys[2], "mine")
}
