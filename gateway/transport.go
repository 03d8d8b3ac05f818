package gateway

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/lineage"
)

// Limits of [Transport] and [Client].
const (
	defaultMaxTries   = 10
	defaultRetryFor   = time.Minute
	defaultTryTimeout = 2 * time.Minute
	// MaxHeld bounds, in bytes, a body that is held in memory: a request's that has no GetBody, and a reply to a Client.
	MaxHeld = 64 << 20
)

// Transport is an [http.RoundTripper] that gives each request an Idempotency-Key
// and retries under it. Use it for servers that honour the key. The zero value works.
//
// Inside a handler the key derives from the call being served, the method and the
// URL, so a rerun sends the same keys. Elsewhere it is new for each request. A
// key that the request already has is kept, and GET, HEAD, OPTIONS and TRACE get none.
type Transport struct {
	// Base sends each try. Nil means [http.DefaultTransport].
	Base http.RoundTripper
	// MaxTries counts the first try too. Zero means 10.
	MaxTries int
	// RetryFor is the time after which no further try starts. Zero means a minute.
	RetryFor time.Duration
	// TryTimeout is how long a try waits for the response's header. Zero means two minutes.
	TryTimeout time.Duration
}

// RoundTrip returns the last try's response. Its error matches
// inbox.ErrOutcomeUnknown if a request that changes something may have arrived.
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Body != nil {
		defer r.Body.Close()
	}
	r = r.Clone(r.Context())
	r.Method = cmp.Or(r.Method, http.MethodGet)
	if r.Header == nil {
		r.Header = http.Header{}
	}
	if err := holdBody(r); err != nil {
		return nil, err
	}
	if err := stamp(r); err != nil {
		return nil, err
	}
	return (&delivery{Transport: *t, request: r}).deliver()
}

func stamp(r *http.Request) error {
	key, changes := r.Header.Get(KeyHeader), !isSafe(r.Method)
	if redirect := r.Response; key == "" && redirect != nil && redirect.Request != nil {
		key = redirect.Request.Header.Get(KeyHeader)
	}
	id, err := lineage.Next(r.Context(), chain.ID(key), lineage.Target{Operation: r.Method + " " + r.URL.Host, Entry: r.URL.RequestURI(), Once: changes})
	if err == nil && changes {
		r.Header.Set(KeyHeader, string(cmp.Or(id, chain.New())))
	}
	return err
}

// holdBody makes sure that each try can have the body afresh.
func holdBody(r *http.Request) error {
	if r.Body == nil || r.Body == http.NoBody || r.GetBody != nil {
		return nil
	}
	body, err := readHeld(r.Body)
	if err != nil {
		return fmt.Errorf("gateway: the request's body, which has no GetBody: %w", err)
	}
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	return nil
}

func readHeld(body io.Reader) ([]byte, error) {
	held, err := io.ReadAll(io.LimitReader(body, MaxHeld+1))
	if len(held) > MaxHeld {
		return nil, fmt.Errorf("%w: the limit is %d bytes", inbox.ErrTooLarge, MaxHeld)
	}
	return held, err
}
