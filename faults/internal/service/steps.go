package service

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/oncebox/oncebox/faults/internal/history"
	"github.com/oncebox/oncebox/step"
)

// payments makes steps at the provider.
type payments struct {
	url, instance string
	client        *http.Client

	ticket                 *step.Step[int, int64]
	reserve, capture, wire *step.Step[charge, int64]
}

// charge rests on the receipt of the step before, so an answer that changed between runs would diverge.
type charge struct {
	Call  int   `json:"call"`
	After int64 `json:"after"`
}

// runKey carries a run's ticket to the provider outside the request, which must be the same on every run.
type runKey struct{}

func newPayments(url, instance string) *payments {
	p := &payments{url: url, instance: instance, client: newHTTPClient()}
	p.ticket = step.New("ticket", step.Provider{ReadOnly: true}, func(ctx context.Context, _ string, _ int) (int64, error) {
		return p.ask(ctx, http.MethodGet, nil)
	})
	p.reserve = step.New("reserve", step.Provider{Window: 24 * time.Hour}, p.sender(0, true))
	p.capture = step.New("capture", step.Provider{Window: 24 * time.Hour}, p.sender(1, true))
	p.wire = step.New("wire", step.Provider{}, p.sender(0, false))
	return p
}

func (p *payments) sender(place int, keyed bool) func(context.Context, string, charge) (int64, error) {
	return func(ctx context.Context, key string, c charge) (int64, error) {
		sending := history.Sending{Call: c.Call, Step: place, Run: ctx.Value(runKey{}).(int64), Instance: p.instance}
		if keyed {
			sending.Key = key
		}
		body, err := json.Marshal(sending)
		if err != nil {
			return 0, err
		}
		return p.ask(ctx, http.MethodPost, body)
	}
}

func (p *payments) ask(ctx context.Context, method string, body []byte) (number int64, err error) {
	request, err := http.NewRequestWithContext(ctx, method, p.url, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	response, err := p.client.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if err := step.CheckResponse(response); err != nil {
		return 0, err
	}
	err = json.NewDecoder(response.Body).Decode(&number)
	return number, err
}

//stepcheck:ignore late_failure the provider of the suite declines nothing
func (p *payments) pay(ctx context.Context, a *account, in input) (history.Reply, error) {
	run, err := p.ticket.Do(ctx, in.Call)
	if err != nil {
		return history.Reply{}, err
	}
	ctx = context.WithValue(ctx, runKey{}, run)
	reserved, err := p.reserve.Do(ctx, charge{Call: in.Call})
	if err != nil {
		return history.Reply{}, err
	}
	captured, err := p.capture.Do(ctx, charge{Call: in.Call, After: reserved})
	if err != nil {
		return history.Reply{}, err
	}
	return paid(ctx, a, in, run, reserved, captured)
}

func (p *payments) payUnkeyed(ctx context.Context, a *account, in input) (history.Reply, error) {
	run, err := p.ticket.Do(ctx, in.Call)
	if err != nil {
		return history.Reply{}, err
	}
	wired, err := p.wire.Do(context.WithValue(ctx, runKey{}, run), charge{Call: in.Call})
	if err != nil {
		return history.Reply{}, err
	}
	return paid(ctx, a, in, run, wired)
}

func paid(ctx context.Context, a *account, in input, run int64, receipts ...int64) (history.Reply, error) {
	reply, err := answer(ctx, credit(&a.State, in.Cents, in.Mark))
	reply.Run, reply.Receipts = run, receipts
	return reply, err
}
