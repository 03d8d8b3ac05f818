package engine

import (
	"bytes"
	"context"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// usualRows is how many documents a query reserves memory for before its result is known.
const usualRows = 16

type queryKey struct {
	namespace    store.Namespace
	filter, sort string
	limit        int
}

// listing is what the database answered to a query.
type listing struct {
	query store.Query
	rows  map[store.Key]bson.Raw
	order []store.Key
	began uint64
}

// candidate is a document that may match a query.
type candidate struct {
	use *use
	// state is the one that the attempt has or would get, and view is that with the body's own changes.
	state *state
	view  bson.Raw
	// doubtful means that the database has not judged this view, but an older or a newer state.
	doubtful bool
}

// Find returns the keys of documents that match a query in the states that Get
// will give. changes are the body's own so far, which the query sees too.
//
// The database knows neither those nor the uncommitted states of other calls. So
// where such a state differs in a field that the query names, it is sent to be judged.
func (a *Attempt) Find(ctx context.Context, query store.Query, changes []Change) (keys []store.Key, err error) {
	err = a.do(func() error {
		if a.discovered = true; a.direct {
			return a.unlocked(func() error {
				keys, err = a.findDirect(ctx, query, changes)
				return err
			})
		}
		for wider := query; ; {
			var again bool
			if keys, again, err = a.findAmong(ctx, query, &wider, changes); err != nil || !again {
				return err
			}
		}
	})
	return keys, err
}

func (a *Attempt) findDirect(ctx context.Context, query store.Query, changes []Change) (keys []store.Key, err error) {
	if err := a.writeOwn(ctx, &Work{Changes: changes}, false); err != nil {
		return nil, err
	}
	rows, err := a.tx.Find(ctx, query)
	return keysOfRows(query.Namespace, rows), err
}

// findAmong answers a query from the rows of a wider one. If those do not decide it, it says to try again.
func (a *Attempt) findAmong(ctx context.Context, query store.Query, wider *store.Query, changes []Change) (keys []store.Key, again bool, err error) {
	list, err := a.list(ctx, *wider)
	if err != nil {
		return nil, false, err
	}
	fields := fieldsOf(query)
	candidates := a.candidates(list, changes, fields)
	matching, err := a.judge(ctx, query, candidates, fields)
	if err != nil {
		return nil, false, err
	}
	// A doubtful document may have moved to any place in the order, so only the others show that enough was read.
	enough := 0
	for _, c := range matching {
		if query.Sort == nil || !c.doubtful {
			enough++
		}
	}
	if enough < query.Limit && len(list.order) == wider.Limit {
		wider.Limit *= 2
		return nil, true, nil
	}
	for _, c := range candidates {
		// The call that took this document out of the result may have put another in.
		if len(matching) < query.Limit && c.doubtful && c.use.state == nil && c.use.pinned == nil && !slices.Contains(matching, c) {
			clear(a.queries)
			return nil, true, a.awaitUnit(ctx, c.state.writer)
		}
	}
	for _, c := range matching[:min(len(matching), query.Limit)] {
		a.adopt(c.use, c.state)
		keys = append(keys, c.use.entry.key)
	}
	for _, c := range candidates {
		if c.doubtful {
			a.adopt(c.use, c.state) // leaving it out rests on its state too
		}
	}
	switch {
	case len(keys) < query.Limit:
		a.searches = append(a.searches, search{listing: list})
	case query.Sort != nil:
		a.searches = append(a.searches, search{list, keys[len(keys)-1]})
	}
	return keys, false, nil
}

func keyOfQuery(query store.Query) queryKey {
	return queryKey{query.Namespace, string(query.Filter), string(query.Sort), query.Limit}
}

// list runs a query, unless an earlier attempt has.
func (c *call) list(ctx context.Context, query store.Query) (list *listing, err error) {
	e := c.engine
	if list = c.queries[keyOfQuery(query)]; list != nil {
		return list, nil
	}
	if err := c.reserveBytes(ctx, c.bytes+min(query.Limit, usualRows)*e.memory.usualSize(query.Namespace), false); err != nil {
		return nil, err
	}
	began := e.tick()
	var rows []bson.Raw
	err = c.unlocked(func() error {
		return store.Persist(ctx, func() error {
			rows, err = e.store.Find(ctx, query)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	uses := make([]*use, len(rows))
	list = &listing{query: query, rows: make(map[store.Key]bson.Raw, len(rows)), began: began}
	e.memory.noteSize(query.Namespace, 0)
	for i, row := range rows {
		key := store.StoredKey(query.Namespace, row)
		uses[i], list.rows[key], list.order = c.use(key), row, append(list.order, key)
		if n := uses[i].entry; !n.locked {
			e.learn(n, row, began)
		}
		uses[i].fetched = true
		e.memory.noteSize(query.Namespace, len(row))
	}
	if c.queries == nil {
		c.queries = map[queryKey]*listing{}
	}
	c.queries[keyOfQuery(query)] = list
	return list, c.reserve(ctx, uses)
}

func (a *Attempt) candidates(list *listing, changes []Change, fields fieldSet) (candidates []*candidate) {
	own := map[store.Key]bson.Raw{}
	for _, change := range changes {
		if change.Key.Namespace == list.query.Namespace {
			own[change.Key] = change.Doc
		}
	}
	for _, key := range list.order {
		u, row := a.use(key), list.rows[key]
		view, changed := own[u.entry.key]
		if delete(own, u.entry.key); !changed {
			view = u.next().doc
		}
		doubtful := !bytes.Equal(row, view) && (view == nil || !bytes.Equal(fields.of(row), fields.of(view)))
		candidates = append(candidates, &candidate{u, u.next(), view, doubtful})
	}
	for _, change := range changes {
		if u := a.uses[change.Key]; own[change.Key] != nil && !bytes.Equal(u.state.doc, change.Doc) {
			candidates = append(candidates, &candidate{u, u.state, change.Doc, true})
		}
	}
	return candidates
}

// judge returns the candidates that match, in the query's order.
func (a *Attempt) judge(ctx context.Context, query store.Query, candidates []*candidate, fields fieldSet) (matching []*candidate, err error) {
	if !slices.ContainsFunc(candidates, func(c *candidate) bool { return c.doubtful }) {
		return candidates, nil
	}
	var views []bson.Raw
	byKey := map[store.Key]*candidate{}
	for _, c := range candidates {
		if byKey[c.use.entry.key] = c; c.view != nil {
			views = append(views, fields.of(c.view))
		}
	}
	var matched []bson.Raw
	err = a.unlocked(func() error {
		return store.Persist(ctx, func() error {
			matched, err = a.engine.store.Match(ctx, query, views)
			return err
		})
	})
	for _, doc := range matched {
		matching = append(matching, byKey[store.StoredKey(query.Namespace, doc)])
	}
	return matching, err
}

// fieldSet is the top-level fields that a query depends on. It is nil if that may be any.
type fieldSet map[string]bool

func fieldsOf(query store.Query) fieldSet {
	fields := fieldSet{"_id": true}
	if fields.add(query.Filter) && fields.add(query.Sort) {
		return fields
	}
	return nil
}

func (s fieldSet) add(filter []byte) (known bool) {
	for name, value := range document.Members(filter) {
		switch path := string(name); {
		case path == "$and" || path == "$or" || path == "$nor":
			for _, clause := range document.Members(value.Value) {
				if !s.add(clause.Value) {
					return false
				}
			}
		case strings.HasPrefix(path, "$"):
			return false
		default:
			top, _, _ := strings.Cut(path, ".")
			s[top] = true
		}
	}
	return true
}

// of returns those fields of a document.
func (s fieldSet) of(doc bson.Raw) bson.Raw {
	if s == nil {
		return doc
	}
	part := document.New(0)
	for name, value := range document.Members(doc) {
		if s[string(name)] {
			part.Copy(name, value)
		}
	}
	return part.Done()
}
