package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/steprecord"
)

// catalog is what the database holds at one time, narrowed by --component.
type catalog struct {
	heading
	db                      *store
	inboxes, outboxes, runs []collection
	// sequenced is whether the database has the counters of events emitted under a key.
	sequenced bool
}

// heading opens every JSON answer. Now is the server's time, which all ages count from.
type heading struct {
	Database string    `json:"database"`
	Now      time.Time `json:"now"`
}

// collection is one of a component's collections.
type collection struct {
	*mongo.Collection
	// component is the name of the collection of its entities.
	component string
}

// origin says in JSON where something is stored.
type origin struct {
	Component  string `json:"component"`
	Collection string `json:"collection"`
}

func (c collection) origin() origin { return origin{c.component, c.Name()} }

func (s *store) catalog(ctx context.Context) (catalog, error) {
	c := catalog{heading: heading{Database: s.Name()}, db: s}
	// Asked this way, the server tells a user who cannot list collections those that it may read.
	names, err := s.ListCollectionNames(ctx, bson.D{{Key: "type", Value: "collection"}}, options.ListCollections().SetAuthorizedCollections(true))
	if err == nil && len(names) == 0 {
		// An empty database and a forbidden one look alike, and only the first means that no call happened.
		_, err = s.ListCollectionNames(ctx, bson.D{})
	}
	if err != nil {
		return c, err
	}
	slices.Sort(names)
	c.sequenced = slices.Contains(names, event.SequencesCollection)
	var known []string
	find := func(suffix string) (found []collection) {
		for _, name := range names {
			component, ok := strings.CutSuffix(name, suffix)
			if !ok {
				continue
			}
			known = append(known, component)
			if s.component == "" || slices.Contains(spellings(s.component), component) || s.component == name {
				found = append(found, collection{s.Collection(name), component})
			}
		}
		return found
	}
	c.inboxes, c.outboxes = find(record.Suffix), find(event.Suffix)
	// Steps need an inbox, which tells them from an application's own recipe_steps.
	c.runs = slices.DeleteFunc(find(steprecord.Suffix), func(runs collection) bool { return !slices.Contains(names, runs.component+record.Suffix) })
	if s.component != "" && len(c.all()) == 0 {
		slices.Sort(known)
		return c, notFound("database %s has no component %q; it has %q", s.Name(), s.component, slices.Compact(known))
	}
	c.Now, _, err = serverTime(ctx, s.Database)
	return c, err
}

// spellings are the collections that a component's name may stand for.
func spellings(component string) []string {
	return []string{component, strings.ToLower(strings.Replace(component, ".", "_", 1))}
}

func (c catalog) all() []collection { return slices.Concat(c.inboxes, c.outboxes, c.runs) }

func (a *app) completeComponent(cmd *cobra.Command, _ []string, _ string) (names []string, _ cobra.ShellCompDirective) {
	a.target.component = ""
	// With no server to ask there is nothing to offer.
	_ = a.catalogued(func(_ context.Context, found catalog, _ []string) error {
		for _, c := range found.all() {
			if escape(c.component) == c.component && !slices.Contains(names, c.component) {
				names = append(names, c.component)
			}
		}
		return nil
	})(cmd, nil)
	return names, cobra.ShellCompDirectiveNoFileComp
}
