package mongostore

import (
	"context"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// rulesMaxAge is how soon an index or a validator added to a busy collection is noticed.
const rulesMaxAge = time.Second

// rules is what MongoDB itself checks in one collection.
type rules struct {
	store.Constraints
	unique []Index
}

type cachedRules struct {
	mu    sync.Mutex
	rules rules
	read  time.Time
}

// Constraints implements [store.Store].
func (s *Store) Constraints(ctx context.Context, namespace store.Namespace) store.Constraints {
	return s.rulesOf(ctx, namespace).Constraints
}

func (s *Store) rulesOf(ctx context.Context, namespace store.Namespace) rules {
	slot, known := s.rules.Load(namespace)
	if !known {
		slot, _ = s.rules.LoadOrStore(namespace, new(cachedRules))
	}
	cached := slot.(*cachedRules)
	cached.mu.Lock()
	defer cached.mu.Unlock()
	if time.Since(cached.read) > rulesMaxAge {
		var current rules
		current.Unknown = Bounded(Outside(ctx), 0, func(ctx context.Context) error { return s.readRules(ctx, namespace, &current) }) != nil
		cached.rules, cached.read = current, time.Now()
	}
	return cached.rules
}

func (s *Store) readRules(ctx context.Context, namespace store.Namespace, r *rules) error {
	db, name := s.locate(namespace)
	options, err := CollectionOptions(ctx, db, name)
	if err != nil {
		return err
	}
	r.Validated, r.Unique = document.Get(options, "validator").Type != 0, map[string]bool{}
	indexes, err := Indexes(ctx, db.Collection(name))
	for _, index := range indexes {
		if index.Unique {
			r.unique = append(r.unique, index)
			addFields(r.Unique, index.Key)
			addFields(r.Unique, index.Partial)
		}
	}
	return err
}

// addFields takes the top-level part of every name in a key or a filter. Operators do no harm among them.
func addFields(fields map[string]bool, doc bson.Raw) {
	for name, value := range document.Members(doc) {
		top, _, _ := strings.Cut(string(name), ".")
		fields[top] = true
		if value.Type == bson.TypeEmbeddedDocument || value.Type == bson.TypeArray {
			addFields(fields, value.Value)
		}
	}
}
