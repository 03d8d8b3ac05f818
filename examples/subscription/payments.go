package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/oncebox/oncebox/step"
)

// The provider's requests, and its answer to each.
type (
	NewCustomer struct {
		Email   string `json:"email"`
		Account string `json:"account"`
	}
	NewCard struct {
		Customer string `json:"customer"`
		Token    string `json:"token"`
	}
	NewSubscription struct {
		Card   string    `json:"card"`
		Plan   string    `json:"plan"`
		Starts time.Time `json:"starts"`
	}
	Created struct {
		ID string `json:"id"`
	}
)

var errCardDeclined = step.Fail("card_declined")

// payments is the payment provider, as three steps.
type payments struct {
	createCustomer     *step.Step[NewCustomer, Created]
	attachCard         *step.Step[NewCard, Created]
	createSubscription *step.Step[NewSubscription, Created]
}

func newPayments(url string) *payments {
	provider := step.Provider{Connection: "payments", Window: 24 * time.Hour, ReplaysFailures: true}
	return &payments{
		createCustomer:     step.New("customers.create", provider, post[NewCustomer](url+"/customers")),
		attachCard:         step.New("cards.attach", provider, post[NewCard](url+"/cards")),
		createSubscription: step.New("subscriptions.create", provider, post[NewSubscription](url+"/subscriptions")),
	}
}

func post[Req any](url string) func(context.Context, string, Req) (Created, error) {
	client := &http.Client{Timeout: 30 * time.Second}
	return func(ctx context.Context, key string, body Req) (created Created, err error) {
		text, err := json.Marshal(body)
		if err != nil {
			return created, err
		}
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(text))
		if err != nil {
			return created, err
		}
		request.Header.Set("Content-Type", "application/json")
		request.Header.Set("Idempotency-Key", key)
		response, err := client.Do(request)
		if err != nil {
			return created, err
		}
		defer response.Body.Close()
		if err = step.CheckResponse(response); err == nil {
			err = json.NewDecoder(response.Body).Decode(&created)
		}
		return created, err
	}
}
