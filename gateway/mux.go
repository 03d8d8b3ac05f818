package gateway

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/oncebox/oncebox/operation"
)

// Mux is an [http.ServeMux] that knows its routes. It answers OPTIONS with what
// each method of a path takes, and a miss with a problem. The zero value is ready.
type Mux struct {
	mux http.ServeMux

	mu     sync.RWMutex
	routes []route
}

type route struct {
	// Method is empty for a route that takes any.
	Method, Path string
	description
}

// Operation serves op, as [Handler] does, at a pattern such as "POST /pots/{id}/charges".
func (m *Mux) Operation(pattern string, op operation.Callable, config Config) error {
	h, err := newHandler(op, config)
	if err != nil {
		return err
	}
	if !namesEntry(pattern) && h.checkEntryless(pattern) != nil {
		return fmt.Errorf("gateway: %s: %q has no {id} to name the entry; add one, or set Config.Entry", op.FullName(), pattern)
	}
	return m.Handle(pattern, h)
}

// Handle serves any handler. One that comes straight from [Middleware] is marked as `once`.
func (m *Mux) Handle(pattern string, h http.Handler) (err error) {
	defer func() {
		// That is how ServeMux reports a malformed or conflicting pattern.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("gateway: %v", cause)
		}
	}()
	m.mux.Handle(pattern, h)
	added := route{Path: pattern}
	if space := strings.IndexAny(pattern, " \t"); space >= 0 {
		added.Method, added.Path = pattern[:space], strings.TrimSpace(pattern[space:])
	}
	added.description = describe(h, added.Method)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.routes = append(m.routes, added)
	return nil
}

func (m *Mux) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if _, pattern := m.mux.Handler(r); pattern != "" {
		m.mux.ServeHTTP(w, r)
		return
	}
	methods := m.methodsAt(r)
	if len(methods) == 0 {
		Problem{Status: http.StatusNotFound, Detail: "no route has this path"}.write(w)
		return
	}
	allowed := append(slices.Sorted(maps.Keys(methods)), http.MethodOptions)
	if slices.Contains(allowed, http.MethodGet) && !slices.Contains(allowed, http.MethodHead) {
		allowed = append(allowed, http.MethodHead)
	}
	slices.Sort(allowed)
	allow := strings.Join(slices.Compact(allowed), ", ")
	w.Header().Set("Allow", allow)
	if r.Method == http.MethodOptions {
		sendOptions(w, methods)
		return
	}
	Problem{Status: http.StatusMethodNotAllowed, Detail: "this path takes " + allow}.write(w)
}

// methodsAt describes each method that has a route for the request's path.
func (m *Mux) methodsAt(r *http.Request) map[string]description {
	methods, tried, probe := map[string]description{}, map[string]bool{"": true}, *r
	for _, known := range m.listed() {
		if probe.Method = known.Method; tried[known.Method] {
			continue
		}
		tried[known.Method] = true
		if h, pattern := m.mux.Handler(&probe); pattern != "" {
			methods[known.Method] = describe(h, known.Method)
		}
	}
	return methods
}

func (m *Mux) listed() []route {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.routes)
}
