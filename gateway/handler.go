package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

// Handler serves a bound operation: the body is its input and the response its
// reply, both JSON. The path's {id} names the entry, and If-Match its version.
func Handler(op operation.Callable, config Config) (http.Handler, error) {
	h, err := newHandler(op, config)
	if err != nil {
		return nil, err
	}
	return h, nil
}

type handler struct {
	Config
	operation operation.Callable
	declared  manifest.Operation
	origins   http.CrossOriginProtection
}

func newHandler(op operation.Callable, config Config) (*handler, error) {
	if op == nil {
		return nil, errors.New("gateway: the operation is nil")
	}
	declared := op.Declaration()
	config, err := config.settled(declared.Once)
	if err != nil {
		return nil, fmt.Errorf("gateway: %s: %w", op.FullName(), err)
	}
	return &handler{Config: config, operation: op, declared: declared}, nil
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodOptions {
		// Which methods lead here is the router's knowledge.
		sendOptions(w, map[string]description{"*": h.describe()})
		return
	}
	var input []byte
	a, err := h.admit(w, r, h.declared.Once)
	if err == nil {
		input, err = h.input(a)
	}
	if err == nil {
		err = h.call(w, a, input)
	}
	if err != nil {
		h.fail(w, r, h.explain(err, r, input, a.watch.Acted()), err)
	}
}

// input returns the body as JSON. Only a route for webhooks takes a form.
func (h *handler) input(a arrival) ([]byte, error) {
	if h.KeyField != "" {
		if form, isForm := formIn(a.Header, a.body); isForm {
			return formAsJSON(form)
		}
	}
	return codec.TrimJSON(a.body), nil
}

func (h *handler) call(w http.ResponseWriter, a arrival, input []byte) error {
	if err := h.checkManners(w, a.Request); err != nil {
		return err
	}
	request, err := h.request(a.Request)
	if err != nil {
		return err
	}
	request.ID, request.CompareInput = a.id, h.CompareInput
	reply, err := h.callIfMatch(a, request, input)
	if err != nil {
		return err
	}
	if reply.Replayed {
		w.Header().Set(ReplayedHeader, "true")
	}
	send(w, h.Status, jsonType, reply.Output)
	return nil
}

func (h *handler) repeatable(r *http.Request) bool {
	return h.declared.Once || isSafe(r.Method) || h.declared.Type == manifest.Observation || h.declared.Type == manifest.Computation
}

// checkManners refuses a request that must not reach the operation in the way it came.
func (h *handler) checkManners(w http.ResponseWriter, r *http.Request) error {
	switch encoding := r.Header.Get("Content-Encoding"); {
	case isSafe(r.Method) && (h.declared.Type == manifest.Transition || h.declared.Type == manifest.Assignment):
		w.Header().Set("Allow", "POST, PUT, PATCH, DELETE")
		return &Problem{Status: http.StatusMethodNotAllowed, Detail: r.Method + " must change nothing, and this route does"}
	case encoding != "" && encoding != "identity":
		return &Problem{Status: http.StatusUnsupportedMediaType, Detail: "send the JSON with no Content-Encoding"}
	case h.couldBeForm(r) && h.origins.Check(r) != nil:
		return &Problem{Status: http.StatusForbidden, Detail: "a request from another site needs Content-Type: " + jsonType}
	case r.Header[doubtHeader] != nil && !h.repeatable(r):
		return inDoubt()
	}
	return nil
}

// couldBeForm reports whether any web page can make a browser send r, with the
// user's cookies. It matters since a body is read as JSON whatever its type.
func (h *handler) couldBeForm(r *http.Request) bool {
	return r.Method == http.MethodPost && r.Header[h.KeyHeader] == nil && !strings.HasPrefix(r.Header.Get("Content-Type"), jsonType)
}

func (h *handler) request(r *http.Request) (request operation.Request, err error) {
	switch {
	case h.Entry != nil:
		request.Entry = h.Entry(r)
	case h.takesEntry():
		request.Entry = r.PathValue("id")
	}
	if h.Select != nil {
		if err := h.Select(r, &request); err != nil {
			return request, invalid("%v", err)
		}
	}
	if request.Entry == "" {
		return request, h.checkEntryless(r.Pattern)
	}
	return request, nil
}

func (h *handler) takesEntry() bool {
	d := &h.declared
	return (d.Scope == manifest.ScopeEntry || d.Scope == manifest.ScopeChangeset) && (d.Query == nil || *d.Query)
}

// checkEntryless keeps a transition from creating an entry only because the id was not where we looked.
func (h *handler) checkEntryless(pattern string) error {
	switch {
	case h.Entry != nil || h.Select != nil || !h.takesEntry():
		return nil
	case namesEntry(pattern):
		return operation.ErrNotFound
	case pattern != "" && !strings.Contains(strings.TrimSuffix(pattern, "{$}"), "{") && h.declared.Type == manifest.Transition:
		return nil
	}
	return &Problem{Status: http.StatusInternalServerError, Reason: reasonInternal, Detail: "the route has neither {id} in its pattern nor a Config.Entry"}
}

func namesEntry(pattern string) bool {
	return strings.Contains(pattern, "{id}") || strings.Contains(pattern, "{id...}")
}
