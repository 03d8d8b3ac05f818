package gateway

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/lineage"
)

// arrival is a request that has been let in and read.
type arrival struct {
	// The request's context has the caller, the trace and the chain.
	*http.Request
	body []byte
	id   chain.ID
	// watch is set on a route that is not `once`.
	watch *lineage.Watch
}

type callerKey struct{}

// CallerOf returns what [Config.Caller] said of the request that ctx serves, or "".
func CallerOf(ctx context.Context) string {
	caller, _ := ctx.Value(callerKey{}).(string)
	return caller
}

// admit finds out who is calling, reads the body, and settles which call this is.
func (c *Config) admit(w http.ResponseWriter, r *http.Request, once bool) (arrival, error) {
	var body bytes.Buffer
	rest := http.MaxBytesReader(w, cmp.Or(r.Body, io.ReadCloser(http.NoBody)), c.MaxBody)
	if r.ContentLength > c.MaxBody {
		return arrival{}, c.unreadable(&http.MaxBytesError{})
	}
	ctx, err := continued(r.Context(), r.Header)
	if err != nil {
		return arrival{}, err
	}
	var caller string
	if c.Caller != nil {
		asked := r.WithContext(ctx)
		asked.Body = io.NopCloser(io.TeeReader(rest, &body))
		if caller = c.Caller(asked); caller == "" {
			w.Header().Set("WWW-Authenticate", c.Challenge)
			return arrival{}, &Problem{Status: http.StatusUnauthorized, Detail: "the request does not show who is calling"}
		}
		ctx = context.WithValue(ctx, callerKey{}, caller)
	}
	if _, err := body.ReadFrom(rest); err != nil {
		return arrival{}, c.unreadable(err)
	}
	a := arrival{body: body.Bytes()}
	if !once {
		// Each arrival is a call of its own, and may call `once` operations.
		a.id = chain.New()
		ctx, a.watch = lineage.Watching(ctx)
	}
	if a.Request = r.WithContext(ctx); !once {
		return a, nil
	}
	key, err := c.key(r.Header, a.body)
	a.id = chain.OfRequest(caller, key, r.Method, sentPath(r))
	return a, err
}

func (c *Config) unreadable(err error) *Problem {
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return &Problem{Status: http.StatusRequestEntityTooLarge, Reason: reasonTooLarge, Detail: fmt.Sprintf("the body is over the limit of %d bytes", c.MaxBody)}
	}
	return invalid("the body did not arrive whole")
}

// sentPath is the path as the client wrote it. A router may have stripped a
// prefix from r.URL, and the same route under two prefixes is two routes.
func sentPath(r *http.Request) string {
	if path, _, _ := strings.Cut(r.RequestURI, "?"); strings.HasPrefix(path, "/") {
		return path
	}
	if absolute, err := url.ParseRequestURI(r.RequestURI); err == nil {
		return absolute.EscapedPath()
	}
	return r.URL.EscapedPath()
}

// isSafe reports whether HTTP says that a method changes nothing.
func isSafe(method string) bool {
	return method == http.MethodGet || method == http.MethodHead || method == http.MethodOptions || method == http.MethodTrace
}
