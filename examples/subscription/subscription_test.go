package main

import (
	"bytes"
	"context"
	"log"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/oncebox/oncebox/oncetest"
	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

var testKeys = [][]byte{bytes.Repeat([]byte{7}, 32)}

func Example() {
	if err := demonstrate(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// first try: a step is in doubt; retry under the same identity: step 2 (cards.attach) has no answer: HTTP 504
	// retry: subscription_3, account version 1
	// duplicate: subscription_3, account version 1
	// customers:     1 sent, 1 made
	// cards:         2 sent, 1 made
	// subscriptions: 1 sent, 1 made
}

func startAccounts(t *testing.T) (*accounts, *fakePayments) {
	provider := startFakePayments()
	t.Cleanup(provider.Close)
	a, err := newAccounts(oncetest.Database(t), newPayments(provider.URL), operation.Config{Steps: step.Config{Keys: testKeys}})
	require.NoError(t, err)
	require.NoError(t, a.Start(t.Context()))
	t.Cleanup(func() { require.NoError(t, a.Stop(context.Background())) })
	return a, provider
}

var signup = operation.Request{ID: "signup-1", Entry: "account-1"}

func TestASignupSubscribesOnce(t *testing.T) {
	t.Parallel()
	oncetest.Deliver(t, func(t *testing.T) oncetest.Delivery[Account] {
		a, provider := startAccounts(t)
		provider.subscriptions.Next(oncetest.InUse)
		return oncetest.Delivery[Account]{
			Call: func(ctx context.Context) (Account, error) {
				return a.subscribe.Call(ctx, signup, Signup{Email: "tea@example.com", Card: "token_visa", Plan: "yearly"})
			},
			Effects: func() int { return len(provider.subscriptions.Effects()) },
		}
	})
}

func TestADeclinedCardIsRefused(t *testing.T) {
	t.Parallel()
	a, provider := startAccounts(t)
	for range 2 {
		_, err := a.subscribe.Call(t.Context(), signup, Signup{Email: "tea@example.com", Card: "token_declined", Plan: "yearly"})
		require.ErrorIs(t, err, operation.Refuse("CARD_DECLINED"))
	}
	require.Len(t, provider.cards.Keys(), 1)
	require.Empty(t, provider.subscriptions.Keys())
}
