package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/inbox"
	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/lineage"
	"github.com/oncebox/oncebox/operation"
)

// Remote says where another process serves an operation.
type Remote struct {
	// URL may have {id} for the entry, as in "https://pots.example/pots/{id}/charges".
	URL string
	// Method is POST if it is empty.
	Method string
	// Name stands for the operation when identities are derived. Empty means the
	// method and the URL, so set it if instances differ in the URL they use.
	Name string
	// NotOnce says that the operation does not declare `once`. A call then needs no
	// identity, and is sent a single time. It goes without saying for GET.
	NotOnce bool
	// Header goes with each request, such as Authorization.
	Header http.Header
	// Transport bounds the retries.
	Transport Transport
}

// Client calls a remote operation as one calls a local one. It is safe for concurrent use.
type Client[In, Out any] struct {
	remote Remote
	once   bool
}

// NewClient returns a client of a route that [Handler] serves.
func NewClient[In, Out any](remote Remote) (*Client[In, Out], error) {
	address, err := url.Parse(strings.ReplaceAll(remote.URL, "{id}", "%2E")) // which no host may contain
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Host == "" || address.User != nil || strings.Contains(address.Path, "{") {
		return nil, errors.New("gateway: Remote.URL must be http(s)://host/path, with no wildcard but {id} in the path; credentials go in Remote.Header")
	}
	remote.Method, remote.Header = cmp.Or(remote.Method, http.MethodPost), remote.Header.Clone()
	remote.Name = cmp.Or(remote.Name, remote.Method+" "+remote.URL)
	if remote.NotOnce && !isSafe(remote.Method) {
		remote.Transport.MaxTries = 1
	}
	return &Client[In, Out]{remote: remote, once: !remote.NotOnce && !isSafe(remote.Method)}, nil
}

// Call makes a call and waits for its reply. Of the request, it takes ID, Entry
// and Version. Errors match those of a local call under errors.Is, except that
// the server's internal ones are only a [*Problem] with status 500.
func (c *Client[In, Out]) Call(ctx context.Context, request operation.Request, in In) (Out, error) {
	reply, err := c.Do(ctx, request, in)
	return reply.Output, err
}

// Do is Call for a caller that must know a replay from a first reply.
func (c *Client[In, Out]) Do(ctx context.Context, request operation.Request, in In) (reply inbox.Reply[Out], err error) {
	r, err := c.prepare(ctx, request, in)
	if err == nil {
		reply, err = c.exchange(r)
	}
	if err != nil {
		return inbox.Reply[Out]{}, call.Leaving(fmt.Errorf("%s: %w", c.remote.Name, err))
	}
	return reply, nil
}

func (c *Client[In, Out]) prepare(ctx context.Context, request operation.Request, in In) (*http.Request, error) {
	if !reflect.DeepEqual(request, operation.Request{ID: request.ID, Entry: request.Entry, Version: request.Version}) {
		return nil, fmt.Errorf("%w: a remote call takes only ID, Entry and Version", operation.ErrInvalid)
	}
	if strings.Contains(c.remote.URL, "{id}") != (request.Entry != "") || request.Version != 0 && request.Entry == "" {
		return nil, fmt.Errorf("%w: Entry and Version go with an {id} in the URL, and an {id} needs an Entry", operation.ErrInvalid)
	}
	id, err := lineage.Next(ctx, request.ID, lineage.Target{Operation: c.remote.Name, Entry: request.Entry, Once: c.once})
	if err != nil {
		return nil, err
	}
	if c.once && id == "" {
		return nil, inbox.ErrUnstamped
	}
	body, err := json.Marshal(&in)
	if err != nil {
		return nil, fmt.Errorf("%w: input: %w", operation.ErrInvalid, err)
	}
	if isSafe(c.remote.Method) && (string(body) == "{}" || string(body) == "null") {
		body = nil
	}
	r, err := http.NewRequestWithContext(ctx, c.remote.Method, strings.ReplaceAll(c.remote.URL, "{id}", segment(request.Entry)), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	maps.Copy(r.Header, c.remote.Header)
	r.Header.Set("Content-Type", jsonType)
	if c.once {
		r.Header.Set(KeyHeader, keyFor(id))
	}
	if request.Version != 0 {
		r.Header.Set("If-Match", fmt.Sprintf(`"%d"`, request.Version))
	}
	return r, nil
}

// segment escapes an id so that it stays one value wherever it stands in a URL.
func segment(id string) string {
	if id == "." || id == ".." {
		return strings.Repeat("%2E", len(id))
	}
	return strings.ReplaceAll(url.QueryEscape(id), "+", "%20")
}

// keyFor returns an identity itself if a header can hold it.
func keyFor(id chain.ID) string {
	if key, err := parseKey(string(id)); err == nil && key == string(id) {
		return key
	}
	return string(chain.Of(KeyHeader, string(id)))
}

func (c *Client[In, Out]) exchange(r *http.Request) (reply inbox.Reply[Out], err error) {
	d := &delivery{Transport: c.remote.Transport, request: r, whole: true}
	response, err := d.deliver()
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body) // already in memory
	if response.StatusCode/100 != 2 {
		return reply, d.problemIn(response, body)
	}
	reply.Replayed = response.Header.Get(ReplayedHeader) == "true"
	if response.StatusCode == http.StatusNoContent {
		return reply, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	if err := decoder.Decode(&reply.Output); err != nil {
		// Any other error would say that nothing was changed.
		d.doubt = !isSafe(r.Method)
		if err = fmt.Errorf("the server answered %d, but not with the reply's type: %w", response.StatusCode, err); d.doubt {
			err = d.failure(err)
		}
		return reply, err
	}
	return reply, nil
}

func (d *delivery) problemIn(response *http.Response, body []byte) error {
	problem := &Problem{remote: true}
	if strings.HasPrefix(response.Header.Get("Content-Type"), problemType) {
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		_ = decoder.Decode(problem) // the status is enough without it
	}
	problem.Status = response.StatusCode
	_, passing := retryAfter(response, nil)
	// The operation looks in its inbox before it says no, which settles the earlier tries too.
	settled := problem.Unwrap() != nil && problem.Status < http.StatusInternalServerError && !passing
	if d.doubt && !settled || passing && problem.Unwrap() == nil {
		return d.failure(problem)
	}
	return problem
}
