package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/testkit/servers"
)

// The manual's role is written for one component's collection and one tracked collection.
const (
	documented        = "tea_pots"
	documentedTracked = "cups"
)

// collections are those of the components and boxes in the tests. A test with a new one fails until it is here.
var collections = []string{
	documented, "billing_accounts", "default_accounts", "default_echo", "default_notes", "default_plain", "default_pots", "default_texts",
	"default_things", "invoices", "ledger_accounts", "ledger_journal", "ledger_reversals", "orders", "pots", "replies", "shows", "tea_faulty",
	"tea_journal", "tea_notes", "tea_one", "tea_orders", "tea_paying", "tea_shop", "tea_slow", "tea_sound", "tea_till", "tea_totals", "tea_two",
	"texts", "things", "wallets",
}

// tracked are the collections that the tests pass to inbox.Track.
var tracked = []string{"accounts", "default_accounts", "driver", "graded", "orders", "shows", "things", "tracked", "wallets"}

type resource struct {
	DB         string `bson:"db"`
	Collection string `bson:"collection"`
}

type privilege struct {
	Resource resource `bson:"resource"`
	Actions  []string `bson:"actions"`
}

// privileges repeats the manual's for each of the collections, in any database.
func privileges(sharded bool) ([]privilege, error) {
	manual, err := os.ReadFile("docs/operating.md")
	if err != nil {
		return nil, err
	}
	match := regexp.MustCompile(`(?s)db\.createRole\((\{\s*"role": "teaPots".*?\n\})\)`).FindSubmatch(manual)
	if match == nil {
		return nil, errors.New("docs/operating.md does not create the role teaPots")
	}
	var role struct{ Privileges []privilege }
	if err := json.Unmarshal(match[1], &role); err != nil {
		return nil, err
	}
	all := []privilege{
		// oncetest drops each test's database. The library never drops one.
		{Actions: []string{"dropDatabase"}},
		// The ledger makes an index of its own.
		{resource{Collection: "ledger_journal"}, []string{"createIndex"}},
	}
	if sharded {
		all = append(all, privilege{resource{"config", "collections"}, []string{"find"}})
	}
	for _, p := range role.Privileges {
		example, names := documented, collections
		if p.Resource.Collection == documentedTracked {
			example, names = documentedTracked, tracked
		}
		for _, name := range names {
			all = append(all, privilege{resource{Collection: strings.Replace(p.Resource.Collection, example, name, 1)}, p.Actions})
		}
	}
	return all, nil
}

// createUser returns the new user's connection string.
func createUser(ctx context.Context, server *servers.Mongo, sharded bool) (string, error) {
	const name = "service"
	granted, err := privileges(sharded)
	if err != nil {
		return "", err
	}
	uri, err := url.Parse(server.URI)
	if err != nil {
		return "", err
	}
	password := rand.Text()
	uri.User = url.UserPassword(name, password)
	db := server.Members[0].Client().Database("admin")
	return uri.String(), errors.Join(
		db.RunCommand(ctx, bson.D{{Key: "createRole", Value: name}, {Key: "privileges", Value: granted}, {Key: "roles", Value: bson.A{}}}).Err(),
		db.RunCommand(ctx, bson.D{{Key: "createUser", Value: name}, {Key: "pwd", Value: password}, {Key: "roles", Value: bson.A{name}}}).Err(),
	)
}
