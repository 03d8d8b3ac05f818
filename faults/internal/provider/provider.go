// Package provider is a payment service on loopback that honours idempotency keys and writes down every request.
package provider

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	"github.com/oncebox/oncebox/faults/internal/history"
)

// Provider answers GET with a new ticket, and POST of a [history.Sending] with its receipt.
type Provider struct {
	*httptest.Server

	mu sync.Mutex
	// clock numbers tickets and requests in one sequence.
	clock    int64
	receipts map[string]int64
	seen     []history.Sending
	gate     chan struct{}
}

// Start listens on loopback.
func Start() *Provider {
	p := &Provider{receipts: map[string]int64{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /", p.ticket)
	mux.HandleFunc("POST /", p.charge)
	p.Server = httptest.NewServer(mux)
	return p
}

func (p *Provider) ticket(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	p.clock++
	ticket := p.clock
	p.mu.Unlock()
	_ = json.NewEncoder(w).Encode(ticket) // fails only if the service has gone
}

func (p *Provider) charge(w http.ResponseWriter, r *http.Request) {
	var s history.Sending
	if err := json.NewDecoder(r.Body).Decode(&s); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.mu.Lock()
	p.clock++
	if s.Key == "" || p.receipts[s.Key] == 0 {
		p.receipts[s.Key] = p.clock
	}
	s.At, s.Receipt = p.clock, p.receipts[s.Key]
	p.seen = append(p.seen, s)
	gate := p.gate
	p.mu.Unlock()
	if gate != nil {
		select {
		case <-gate:
		case <-r.Context().Done():
		}
	}
	_ = json.NewEncoder(w).Encode(s.Receipt)
}

// Hold keeps back the answers to requests from now on. After stop, new requests pass; after release, the held answers go out too.
func (p *Provider) Hold() (stop, release func()) {
	gate := make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gate = gate
	stop = func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.gate == gate {
			p.gate = nil
		}
	}
	return stop, sync.OnceFunc(func() { stop(); close(gate) })
}

// Seen returns the requests so far, in order. The caller must not change them.
func (p *Provider) Seen() []history.Sending {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clip(p.seen)
}
