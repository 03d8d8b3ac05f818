// Package gateway turns HTTP requests into stamped calls, and calls into HTTP
// requests. A request that arrives twice with one Idempotency-Key changes state
// once, and gets the first reply both times.
//
// [Handler] serves a bound operation, and [Middleware] guards a handler that
// already exists; any router mounts them. [Mux] is a router that also answers
// OPTIONS and has a discovery page. [Client] and [Transport] carry a chain of
// calls to another process.
package gateway

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"github.com/oncebox/oncebox/operation"
)

// Headers of requests and responses.
const (
	// KeyHeader carries the caller's name for a request.
	KeyHeader = "Idempotency-Key"
	// ReplayedHeader is "true" on the answer to a duplicate.
	ReplayedHeader = "Idempotent-Replayed"
)

// Limits, in bytes unless they say otherwise.
const (
	// MaxKey is the most characters in a key.
	MaxKey = 255
	// defaultMaxBody is the largest request body, unless [Config] says otherwise.
	defaultMaxBody = 4 << 20
	// MaxResponse bounds the response that [Middleware] holds back and records.
	MaxResponse = 8 << 20
)

// Config configures a route. Copy one value to the routes that share it. The
// zero value works for a route that is not `once`.
type Config struct {
	// Caller returns the id of whoever is calling, which scopes their keys; "" is
	// answered with 401. It may read the body, as for a signature.
	Caller func(*http.Request) string
	// Anonymous declares a `once` route with no Caller. All of its clients share
	// one scope, so whoever knows a key gets that key's reply.
	Anonymous bool
	// Challenge is the WWW-Authenticate header of a 401. Empty means "Bearer".
	Challenge string

	// KeyHeader names another header that holds the key, such as "Webhook-Id".
	KeyHeader string
	// KeyField takes the key from a JSON body: "id", or a path such as "event.id".
	// In a form body (application/x-www-form-urlencoded) it names a field.
	KeyField string
	// CompareInput answers 422 to a key that comes again with another input. By default it gets the first reply.
	CompareInput bool
	// MaxBody is the size past which a body is answered with 413. Zero means 4 MiB.
	MaxBody int64

	// Entry returns the id of the operation's entry, or "" for a transition to
	// create one. Nil means the path's {id}. Only for operations.
	Entry func(*http.Request) string
	// Select fills in the rest of the request, such as a Filter and a Limit. Its
	// error is shown to the caller, with 400. Only for operations.
	Select func(*http.Request, *operation.Request) error
	// Status is that of a success. Zero means 200. Only for operations.
	Status int

	// Name stands for the handlers behind a [Middleware] in records and metrics. Empty means "http".
	Name string

	// OnError gets each error behind a status of 500 or more, which the caller
	// never sees. A handler's error may quote its input.
	OnError func(*http.Request, error)
}

// settled checks the configuration and fills in its defaults.
func (c Config) settled(once bool) (Config, error) {
	switch {
	case c.Caller != nil && c.Anonymous:
		return c, errors.New("a route has a Caller or is Anonymous, not both")
	case once && c.Caller == nil && !c.Anonymous:
		return c, errors.New("a `once` route keeps each caller's keys apart: set Config.Caller, or Config.Anonymous to let all clients share their keys")
	case c.KeyHeader != "" && c.KeyField != "":
		return c, errors.New("a route takes its key from KeyHeader or from KeyField, not both")
	case c.MaxBody < 0:
		return c, errors.New("MaxBody cannot be negative")
	case c.Status != 0 && c.Status/100 != 2:
		return c, fmt.Errorf("the Status of a success is 200 to 299, not %d", c.Status)
	}
	c.KeyHeader = http.CanonicalHeaderKey(cmp.Or(c.KeyHeader, KeyHeader))
	c.Challenge = cmp.Or(c.Challenge, "Bearer")
	c.MaxBody = cmp.Or(c.MaxBody, defaultMaxBody)
	c.Status = cmp.Or(c.Status, http.StatusOK)
	c.Name = cmp.Or(c.Name, "http")
	return c, nil
}
