package service

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/gateway"
)

func newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
}

// listen serves a bound operation and a handler behind the middleware, on loopback.
func (s *Service) listen() error {
	config := gateway.Config{Anonymous: true}
	once, err := gateway.Middleware(s.purses.box, config)
	if err != nil {
		return err
	}
	var mux gateway.Mux
	err = errors.Join(
		mux.Operation("POST /accounts/{id}", s.accounts.replying[history.Add], config),
		mux.Handle("POST /purses/{id}", once(s.purses)))
	s.endpoint = endpoint{httptest.NewServer(&mux).URL, newHTTPClient()}
	return err
}

func (p *purses) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in input
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	reply, err := p.change(r.Context(), r.PathValue("id"), in)
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	_ = json.NewEncoder(w).Encode(reply) // the middleware holds it in memory
}

// endpoint is an instance's HTTP server, as a client sees it.
type endpoint struct {
	url    string
	client *http.Client
}

// post sends an arrival once. Without an answer, or with one that invites a retry, its outcome is unknown.
func (d endpoint) post(request Request) history.Result {
	limit := arrivalLimit
	if request.Cancel {
		limit = request.CancelAfter
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	response, body, err := d.exchange(ctx, request.Order) //nolint:bodyclose // exchange has read and closed it.
	if err != nil || response.Header.Get("Retry-After") != "" || response.StatusCode == http.StatusServiceUnavailable {
		return history.Result{Outcome: history.Unknown}
	}
	result := history.Result{Outcome: history.Answered}
	if response.StatusCode != http.StatusOK || json.Unmarshal(body, &result.Reply) != nil {
		return history.Result{Outcome: history.Unexpected, Error: fmt.Sprintf("%s: %s", response.Status, bytes.TrimSpace(body))}
	}
	if response.Header.Get(gateway.ReplayedHeader) == "true" {
		result.Outcome = history.Replayed
	}
	return result
}

func (d endpoint) exchange(ctx context.Context, order history.Order) (*http.Response, []byte, error) {
	path := "/accounts/"
	if order.Kind == history.Middleware {
		path = "/purses/"
	}
	body, err := json.Marshal(inputOf(order))
	if err != nil {
		return nil, nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, d.url+path+order.Entries[0], bytes.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set(gateway.KeyHeader, strconv.Itoa(order.Number))
	request.GetBody = nil // or net/http would resend it, and the history would miss an arrival
	response, err := d.client.Do(request)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return response, body, err
}
