package memstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// Point is a place in a command where a simulation may delay it or make it fail.
type Point string

// The points. An error after a command stands for a reply that was lost.
const (
	BeforeRead   Point = "before a read"
	AfterRead    Point = "after a read"
	BeforeBegin  Point = "before a transaction"
	BeforeLock   Point = "before a lock"
	BeforeWrite  Point = "before a write"
	AfterWrite   Point = "after a write"
	BeforeCommit Point = "before a commit"
	// Replicating is between a commit being visible and being durable. It cannot fail.
	Replicating Point = "while a commit replicates"
	AfterCommit Point = "after a commit"
	ReadRules   Point = "reading the constraints"
)

// Store is one process's connection to a database.
type Store struct {
	*Database
	// At, if set, is called at each point, and its error becomes the command's.
	At func(Point) error
	// OnBlocked, if set, is told what [store.Store.Blocked] is.
	OnBlocked func(time.Duration)
}

func (s Store) reach(ctx context.Context, point Point) (err error) {
	if s.At != nil {
		err = s.At(point)
	}
	if ctx.Err() != nil {
		return store.Because(store.ErrTemporary, ctx.Err())
	}
	return err
}

// command runs work under the database's lock, between two points.
func (s Store) command(ctx context.Context, before, after Point, work func() error) error {
	if err := s.reach(ctx, before); err != nil {
		return err
	}
	s.mu.Lock()
	err := work()
	s.mu.Unlock()
	return cmp.Or(s.reach(ctx, after), err)
}

// Read implements [store.Store]. Each collection is read at a moment of its own.
func (s Store) Read(ctx context.Context, keys []store.Key) (store.Documents, error) {
	docs := store.Documents{}
	for rest := slices.SortedFunc(slices.Values(keys), store.Key.Compare); len(rest) > 0; {
		err := s.command(ctx, BeforeRead, AfterRead, func() error {
			for namespace := rest[0].Namespace; len(rest) > 0 && rest[0].Namespace == namespace; rest = rest[1:] {
				if doc := s.at(rest[0], s.durable); doc != nil {
					docs[rest[0]] = doc
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return docs, nil
}

// Find implements [store.Store].
func (s Store) Find(ctx context.Context, query store.Query) (docs []bson.Raw, err error) {
	err = s.command(ctx, BeforeRead, AfterRead, func() error {
		docs = limited(query, s.scan(query.Namespace, nil, func(key store.Key) bson.Raw { return s.at(key, s.committed) }))
		return nil
	})
	return docs, err
}

// Match implements [store.Store].
func (s Store) Match(ctx context.Context, query store.Query, docs []bson.Raw) ([]bson.Raw, error) {
	return matching(query, docs), s.reach(ctx, BeforeRead)
}

// matching can sort by one field that holds whole numbers.
func matching(query store.Query, docs []bson.Raw) []bson.Raw {
	docs = slices.DeleteFunc(slices.Clone(docs), func(doc bson.Raw) bool { return !matches(doc, query.Filter) })
	for name, direction := range document.Members(query.Sort) {
		slices.SortStableFunc(docs, func(a, b bson.Raw) int {
			return int(direction.AsInt64()) * cmp.Compare(document.Get(a, string(name)).AsInt64(), document.Get(b, string(name)).AsInt64())
		})
	}
	return docs
}

func limited(query store.Query, docs []bson.Raw) []bson.Raw {
	docs = matching(query, docs)
	return docs[:min(len(docs), query.Limit)]
}

func matches(doc, filter bson.Raw) bool {
	for name, value := range document.Members(filter) {
		if !document.Get(doc, string(name)).Equal(value) {
			return false
		}
	}
	return doc != nil
}

// Begin implements [store.Store].
func (s Store) Begin(ctx context.Context, _ []store.Key) (store.Transaction, error) {
	if err := s.reach(ctx, BeforeBegin); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return &transaction{store: s, term: s.term, restart: true}, nil
}

// Constraints implements [store.Store].
func (s Store) Constraints(ctx context.Context, namespace store.Namespace) store.Constraints {
	rules := s.rules[namespace]
	constraints := store.Constraints{Validated: rules.Validator != nil, Unique: map[string]bool{}}
	if rules.Unique != "" {
		constraints.Unique[rules.Unique] = true
	}
	if s.reach(ctx, ReadRules) != nil {
		return store.Constraints{Unknown: true}
	}
	return constraints
}

// Blocked implements [store.Store].
func (s Store) Blocked(waited time.Duration) {
	if s.OnBlocked != nil {
		s.OnBlocked(waited)
	}
}

// Lags implements [store.Store].
func (s Store) Lags() bool { return false }
