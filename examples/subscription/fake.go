package main

import (
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"

	"github.com/oncebox/oncebox/oncetest"
)

// fakePayments is a payment provider on loopback.
type fakePayments struct {
	*httptest.Server
	customers     *oncetest.Provider[NewCustomer, Created]
	cards         *oncetest.Provider[NewCard, Created]
	subscriptions *oncetest.Provider[NewSubscription, Created]
}

func startFakePayments() *fakePayments {
	var serial atomic.Int64
	next := func(kind string) (Created, error) {
		return Created{kind + "_" + strconv.FormatInt(serial.Add(1), 10)}, nil
	}
	f := &fakePayments{
		customers:     oncetest.NewProvider(func(NewCustomer) (Created, error) { return next("customer") }),
		subscriptions: oncetest.NewProvider(func(NewSubscription) (Created, error) { return next("subscription") }),
		cards: oncetest.NewProvider(func(card NewCard) (Created, error) {
			if card.Token == "token_declined" {
				return Created{}, errCardDeclined
			}
			return next("method")
		}),
	}
	routes := http.NewServeMux()
	routes.Handle("POST /customers", f.customers)
	routes.Handle("POST /cards", f.cards)
	routes.Handle("POST /subscriptions", f.subscriptions)
	f.Server = httptest.NewServer(routes)
	return f
}
