package oncetest

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/oncebox/oncebox/step"
)

// Mishap is something that goes wrong with one request to a [Provider].
type Mishap int

const (
	// Lost takes effect, but the answer never arrives.
	Lost Mishap = iota + 1
	// InUse says that another request with the key is under way.
	InUse
	// Unavailable turns the request away.
	Unavailable
	// Fault is a 500 that takes no effect, and is kept under the key as Stripe's are.
	Fault
)

// ErrLost is what a [Lost] request returns.
var ErrLost = errors.New("the provider's answer was lost")

// Provider is a fake of one call of a provider that honours idempotency keys.
// Give its Send to step.New, or serve it over HTTP. It is safe for concurrent use.
type Provider[Req, Resp any] struct {
	act func(Req) (Resp, error)

	mu      sync.Mutex
	mishaps []Mishap
	kept    map[string]*kept[Resp]
	keys    []string
	effects []Req
}

type kept[Resp any] struct {
	request  string
	done     bool
	response Resp
	err      error
}

// NewProvider returns a fake that calls act once for each key, and answers a
// repeated key with what act returned. To refuse a request, act returns step.Fail.
func NewProvider[Req, Resp any](act func(Req) (Resp, error)) *Provider[Req, Resp] {
	return &Provider[Req, Resp]{act: act, kept: map[string]*kept[Resp]{}}
}

// Next makes the coming requests go wrong, one for each mishap.
func (p *Provider[Req, Resp]) Next(mishaps ...Mishap) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mishaps = append(p.mishaps, mishaps...)
}

// Forget drops all keys, as the end of their window does.
func (p *Provider[Req, Resp]) Forget() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.kept)
}

// Effects are the requests that took effect.
func (p *Provider[Req, Resp]) Effects() []Req {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.effects)
}

// Keys has the key of every request that arrived, repeats included.
func (p *Provider[Req, Resp]) Keys() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.keys)
}

// Send is a step's function. With an empty key, every request takes effect.
func (p *Provider[Req, Resp]) Send(ctx context.Context, key string, request Req) (none Resp, err error) {
	text, err := json.Marshal(request)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return none, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	var mishap Mishap
	if p.keys = append(p.keys, key); len(p.mishaps) > 0 {
		mishap, p.mishaps = p.mishaps[0], p.mishaps[1:]
	}
	first := p.kept[key]
	switch {
	case mishap == Unavailable:
		return none, step.ErrUnavailable
	case mishap == InUse, first != nil && !first.done:
		return none, step.ErrKeyInUse
	case first == nil:
		first = p.perform(key, &kept[Resp]{request: string(text)}, request, mishap)
	case first.request != string(text):
		return none, step.ErrKeyReused
	case errors.Is(first.err, step.ErrFault):
		return none, step.ErrFaultReplayed
	}
	if mishap == Lost {
		return none, ErrLost
	}
	return first.response, first.err
}

// perform runs under mu, which it gives up while act runs.
func (p *Provider[Req, Resp]) perform(key string, k *kept[Resp], request Req, mishap Mishap) *kept[Resp] {
	if key != "" {
		p.kept[key] = k
	}
	k.err = step.ErrFault
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		if k.done = true; k.err == nil {
			p.effects = append(p.effects, request)
		}
	}()
	if mishap != Fault {
		k.response, k.err = p.act(request)
	}
	return k
}

// ServeHTTP takes a JSON request with an Idempotency-Key header, and answers as Stripe would.
func (p *Provider[Req, Resp]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request Req
	if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
		writeError(w, http.StatusBadRequest, "invalid_request_error", "invalid_json")
		return
	}
	// A provider finishes what it has received, whatever becomes of the caller.
	response, err := p.Send(context.WithoutCancel(r.Context()), strings.Trim(r.Header.Get("Idempotency-Key"), `"`), request)
	switch failure, declared := errors.AsType[*step.Failure](err); {
	case err == nil:
		writeJSON(w, http.StatusOK, response)
	case declared:
		writeError(w, http.StatusPaymentRequired, "card_error", failure.Code)
	case errors.Is(err, ErrLost):
		// Not a hang-up, after which net/http would itself repeat a request that has a key.
		w.WriteHeader(http.StatusGatewayTimeout)
	case errors.Is(err, step.ErrUnavailable), errors.Is(err, step.ErrRateLimited):
		writeError(w, http.StatusTooManyRequests, "invalid_request_error", "rate_limit")
	case errors.Is(err, step.ErrKeyInUse):
		writeError(w, http.StatusConflict, "idempotency_error", "idempotency_key_in_use")
	case errors.Is(err, step.ErrKeyReused):
		writeError(w, http.StatusBadRequest, "idempotency_error", "")
	case errors.Is(err, step.ErrFaultReplayed):
		w.Header().Set("Idempotent-Replayed", "true")
		fallthrough
	default:
		writeError(w, http.StatusInternalServerError, "api_error", "")
	}
}

func writeError(w http.ResponseWriter, status int, kind, code string) {
	writeJSON(w, status, map[string]map[string]string{"error": {"type": kind, "code": code}})
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // the caller may be gone
}
