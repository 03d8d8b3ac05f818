package main

import (
	"context"
	_ "embed"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

//go:embed manifest.toa.yaml
var manifestText []byte

// Account is the entity.
type Account struct {
	ID           string    `json:"id"`
	Version      int64     `json:"VERSION"`
	Plan         string    `json:"plan,omitempty"`
	Subscription string    `json:"subscription,omitempty"`
	Since        time.Time `json:"since,omitzero"`
}

// Signup is the input of subscribe.
type Signup struct {
	Email string `json:"email"`
	Card  string `json:"card"`
	Plan  string `json:"plan"`
}

type accounts struct {
	*operation.Component
	subscribe *operation.Operation[Signup, Account]
}

func newAccounts(db *mongo.Database, pay *payments, config operation.Config) (*accounts, error) {
	m, err := manifest.Parse(manifestText)
	if err != nil {
		return nil, err
	}
	a := &accounts{Component: operation.NewComponent(db, m, config)}
	a.subscribe = operation.Transition(a.Component, "subscribe", pay.subscribe).
		Path(pay.createCustomer, pay.attachCard, pay.createSubscription)
	return a, nil
}

//stepcheck:ignore late_failure only the provider can judge a card, and an operator decides what becomes of the customer
func (pay *payments) subscribe(ctx context.Context, account *Account, in Signup) (Account, error) {
	// What can be checked is checked before the first step.
	if account.Subscription != "" {
		return Account{}, operation.Refuse("ALREADY_SUBSCRIBED")
	}
	customer, err := pay.createCustomer.Do(ctx, NewCustomer{Email: in.Email, Account: account.ID})
	if err != nil {
		return Account{}, err
	}
	card, err := pay.attachCard.Do(ctx, NewCard{Customer: customer.ID, Token: in.Card})
	if errors.Is(err, errCardDeclined) {
		// The customer exists by now, so the run is listed for an operator.
		return Account{}, operation.Refuse("CARD_DECLINED")
	}
	if err != nil {
		return Account{}, err
	}
	subscription, err := pay.createSubscription.Do(ctx, NewSubscription{Card: card.ID, Plan: in.Plan, Starts: step.Now(ctx)})
	if err != nil {
		return Account{}, err
	}
	account.Plan, account.Subscription, account.Since = in.Plan, subscription.ID, step.Now(ctx)
	return *account, nil
}
