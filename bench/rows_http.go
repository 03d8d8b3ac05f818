package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/gateway"
)

const (
	depositRoute = "POST /pots/{id}/deposits"
	callerHeader = "Caller"
)

func httpRows() []row {
	return []row{{
		name: "http", title: "64 callers, over HTTP",
		sides:   []side{{name: oncebox.name, open: openGateway}, {name: tight.name, open: openTightServer}},
		targets: []target{faster(2, tight)},
	}}
}

func openGateway(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	_, deposit, err := product{}.start(ctx, s, db)
	if err != nil {
		return nil, err
	}
	var mux gateway.Mux
	err = mux.Operation(depositRoute, deposit, gateway.Config{Caller: func(r *http.Request) string { return r.Header.Get(callerHeader) }})
	return overHTTP(s, &mux), err
}

// openTightServer puts the least that a handler must do around the tight transaction.
func openTightServer(ctx context.Context, s *stage, db *mongo.Database) (serve, error) {
	deposit, err := tight.open(ctx, s, db)
	mux := http.NewServeMux()
	mux.HandleFunc(depositRoute, func(w http.ResponseWriter, r *http.Request) {
		var in amount
		caller, err := strconv.Atoi(r.Header.Get(callerHeader))
		if err != nil || json.NewDecoder(r.Body).Decode(&in) != nil {
			http.Error(w, "bad request", http.StatusBadRequest)
			return
		}
		id := chain.OfRequest(r.Header.Get(callerHeader), r.Header.Get(gateway.KeyHeader), r.Method, r.URL.EscapedPath())
		reply, err := deposit(r.Context(), call{id: id, entry: r.PathValue("id"), cents: in.Cents, caller: caller})
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(reply) // the caller reports a reply that does not arrive
	})
	return overHTTP(s, mux), err
}

// overHTTP gives both sides the same server and the same client, with a kept connection for each caller.
func overHTTP(s *stage, handler http.Handler) serve {
	server, transport := httptest.NewServer(handler), &http.Transport{MaxIdleConnsPerHost: s.work.callers}
	s.atEnd(func(context.Context) error {
		transport.CloseIdleConnections()
		server.Close()
		return nil
	})
	return func(ctx context.Context, c call) (reply receipt, err error) {
		body := strings.NewReader(`{"cents":` + strconv.FormatInt(c.cents, 10) + `}`)
		r, err := http.NewRequestWithContext(ctx, http.MethodPost, server.URL+"/pots/"+c.entry+"/deposits", body)
		if err != nil {
			return reply, err
		}
		r.Header = http.Header{"Content-Type": {"application/json"}, callerHeader: {strconv.Itoa(c.caller)}, gateway.KeyHeader: {string(c.id)}}
		response, err := transport.RoundTrip(r)
		if err != nil {
			return reply, err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if err != nil {
			return reply, err
		}
		if response.StatusCode != http.StatusOK {
			return reply, fmt.Errorf("%s: %s", response.Status, text)
		}
		err = json.Unmarshal(text, &reply)
		return reply, err
	}
}
