package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	storage "github.com/oncebox/oncebox/internal/store"
)

// grants are the privileges of the connected user, from all its roles.
type grants []struct {
	Resource struct {
		// An empty name stands for all, and the cluster has neither.
		DB, Collection *string
		AnyResource    bool `bson:"anyResource"`
	}
	Actions []string
}

func (g grants) allow(database, collection, action string) bool {
	covers := func(granted *string, name string) bool { return granted != nil && (*granted == "" || *granted == name) }
	for _, grant := range g {
		if (grant.Resource.AnyResource || covers(grant.Resource.DB, database) && covers(grant.Resource.Collection, collection)) &&
			(slices.Contains(grant.Actions, action) || slices.Contains(grant.Actions, "anyAction")) {
			return true
		}
	}
	return false
}

// need is some actions on a collection, or on the whole database if that is empty.
type need struct {
	collection string
	actions    []string
}

func (e *examination) readerNeeds() []need {
	needs := []need{{"", []string{"listCollections"}}}
	for _, c := range e.inboxes {
		needs = append(needs, need{c.Name(), []string{"find", "listIndexes", "collStats"}})
	}
	for _, c := range e.outboxes {
		needs = append(needs, need{c.Name(), []string{"find", "listIndexes"}})
	}
	for _, c := range e.runs {
		needs = append(needs, need{c.Name(), []string{"find"}})
	}
	return needs
}

// serviceNeeds leaves out tracked collections, since nothing in the database says which they are.
func (e *examination) serviceNeeds() []need {
	changing := []string{"find", "insert", "update", "remove"}
	needs := []need{
		{"", []string{"listCollections"}},
		{mongostore.SessionsCollection, append(slices.Clone(changing), "createIndex")},
		{storage.MarkersCollection, []string{"find", "insert", "update"}},
	}
	for _, c := range e.inboxes {
		needs = append(needs,
			need{c.component, []string{"find", "insert", "update", "listIndexes"}},
			need{c.Name(), []string{"find", "insert", "listIndexes", "createIndex"}})
	}
	for _, c := range e.outboxes {
		needs = append(needs, need{c.Name(), []string{"find", "insert", "update", "changeStream", "listIndexes", "createIndex"}})
	}
	if len(e.outboxes) > 0 {
		needs = append(needs, need{event.LeasesCollection, changing})
	}
	if e.sequenced {
		needs = append(needs, need{event.SequencesCollection, []string{"find", "insert", "update", "listIndexes"}})
	}
	for _, c := range e.runs {
		needs = append(needs, need{c.Name(), changing}, need{c.component + record.Suffix, []string{"remove"}})
	}
	return needs
}

func (e *examination) privileges(ctx context.Context) (finding, error) {
	var status struct {
		Info struct {
			Users  []struct{ User string } `bson:"authenticatedUsers"`
			Grants grants                  `bson:"authenticatedUserPrivileges"`
		} `bson:"authInfo"`
	}
	err := e.db.RunCommand(ctx, bson.D{{Key: "connectionStatus", Value: 1}, {Key: "showPrivileges", Value: true}}).Decode(&status)
	if len(status.Info.Users) == 0 {
		// With access control on, the collections could not have been listed.
		return pass("the server asks for none"), err
	}
	user, held := status.Info.Users[0].User, status.Info.Grants

	// Only a service has reason to write a record.
	service := e.service || slices.ContainsFunc(e.inboxes, func(c collection) bool { return held.allow(e.Database, c.Name(), "insert") })
	needs, purpose := e.readerNeeds(), "inspect this database"
	if service {
		needs, purpose = e.serviceNeeds(), "run a service"
	}
	var lacking, wanted []string
	for _, n := range needs {
		actions := slices.DeleteFunc(slices.Clone(n.actions), func(action string) bool { return held.allow(e.Database, n.collection, action) })
		if len(actions) == 0 {
			continue
		}
		place := n.collection
		if place == "" {
			place = "the database"
		}
		lacking = append(lacking, strings.Join(actions, ", ")+" on "+place)
		wanted = append(wanted, fmt.Sprintf(`{resource: {db: %q, collection: %q}, actions: ["%s"]}`, e.Database, n.collection, strings.Join(actions, `", "`)))
	}
	switch {
	case len(lacking) > 0:
		return flaw("run db.grantPrivilegesToRole(ROLE, ["+strings.Join(wanted, ", ")+"])",
			"to %s, user %s lacks %s", purpose, user, strings.Join(lacking, "; ")), nil
	case service:
		return pass("user %s can %s", user, purpose), nil
	}
	return pass("user %s can %s; connect as a service's user to check that one", user, purpose), nil
}
