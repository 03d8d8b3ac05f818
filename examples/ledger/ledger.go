package main

import (
	"context"
	"embed"
	"errors"
	"net/http"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/gateway"
	"github.com/oncebox/oncebox/manifest"
	"github.com/oncebox/oncebox/operation"
)

//go:embed manifests
var manifests embed.FS

// ledger is the service's components.
type ledger struct {
	db                           *mongo.Database
	config                       operation.Config
	accounts, journal, reversals *operation.Component
	readLine                     *operation.Operation[struct{}, *line]
}

func newLedger(db *mongo.Database, config operation.Config) (*ledger, error) {
	l := &ledger{db: db, config: config}
	for name, component := range map[string]**operation.Component{"accounts": &l.accounts, "journal": &l.journal, "reversals": &l.reversals} {
		text, err := manifests.ReadFile("manifests/" + name + ".yaml")
		if err != nil {
			return nil, err
		}
		m, err := manifest.Parse(text)
		if err != nil {
			return nil, err
		}
		*component = operation.NewComponent(db, m, config)
	}
	operation.Transition(l.accounts, "deposit", deposit)
	operation.Transition(l.accounts, "charge", charge)
	operation.Transition(l.accounts, "refund", refund)
	operation.Observation(l.accounts, "balance", balance)
	operation.Transition(l.journal, "write", writeLine)
	operation.ObservationOfEntries(l.journal, "list", listLines)
	l.readLine = operation.Observation(l.journal, "read", readLine)
	operation.Transition(l.reversals, "grant", l.grantReversal)
	return l, nil
}

func (l *ledger) start(ctx context.Context) error {
	for _, component := range []*operation.Component{l.accounts, l.journal, l.reversals} {
		if err := component.Start(ctx); err != nil {
			return err
		}
	}
	return indexJournal(ctx, l.db.Collection(l.journal.Manifest().Collection()))
}

func (l *ledger) stop(ctx context.Context) error {
	return errors.Join(l.reversals.Stop(ctx), l.accounts.Stop(ctx), l.journal.Stop(ctx))
}

func (l *ledger) routes(metrics http.Handler) (http.Handler, error) {
	reading := gateway.Config{OnError: func(r *http.Request, err error) {
		l.config.Logger.Error().Str("route", r.Pattern).Err(err).Msg("a request failed")
	}}
	paging, writing := reading, reading
	paging.Select, writing.Caller = selectPage, bearer
	accepting := writing
	accepting.Status = http.StatusAccepted

	mux := new(gateway.Mux)
	return mux, errors.Join(
		mux.Operation("POST /accounts/{id}/deposits", l.accounts.Operation("deposit"), writing),
		mux.Operation("POST /accounts/{id}/charges", l.accounts.Operation("charge"), writing),
		mux.Operation("GET /accounts/{id}", l.accounts.Operation("balance"), reading),
		mux.Operation("GET /accounts/{id}/journal", l.journal.Operation("list"), paging),
		mux.Operation("GET /journal/{id}", l.readLine, reading),
		mux.Operation("POST /journal/{id}/reversal", l.reversals.Operation("grant"), accepting),
		mux.Handle("GET /metrics", metrics),
		mux.Handle("GET /{$}", mux.Discovery("Ledger")),
	)
}

// bearer takes the token for the caller's name. That is a shortcut: a real service verifies it.
func bearer(r *http.Request) string {
	scheme, name, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(name)
}
