// Package pay declares a step of each kind.
package pay

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/oncebox/oncebox/step"
)

type Step = step.Step[string, string]

var (
	Payments = step.Provider{Window: 24 * time.Hour}
	Messages = step.Provider{Connection: "messages"}

	ErrDeclined = step.Fail("declined")
	ErrExpired  = step.Fail("expired")

	Charge  = step.New("charge", Payments, send)
	Refund  = step.New("refund", Payments, send)
	Attach  = step.New("attach", Payments, attach)
	Post    = step.New("post", Payments, post)
	Text    = step.New("text", Messages, send)
	Tag     = step.New("tag", step.Provider{Repeatable: true}, send)
	Balance = step.New("balance", step.Provider{ReadOnly: true}, send)
	Report  = step.New("report", step.Provider{ReadOnly: true, LargeOutput: true}, send)
	Export  = step.New("export", step.Provider{Window: time.Hour, LargeOutput: true}, send)
)

func send(_ context.Context, _, request string) (string, error) {
	if request == "" {
		return "", step.ErrUnavailable
	}
	return request, nil
}

func attach(_ context.Context, _, card string) (string, error) {
	switch card {
	case "stolen":
		return "", fmt.Errorf("attach: %w", ErrDeclined)
	case "old":
		return "", &step.Failure{Code: "expired", Detail: card}
	}
	return card, nil
}

func post(_ context.Context, _, url string) (string, error) {
	response, err := http.Post(url, "", nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if err := step.CheckResponse(response); err != nil {
		return "", err
	}
	return response.Status, nil
}
