package engine

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// markerCount is how many markers a database has. Keys that share one conflict
// needlessly, so there are enough for two large groups to seldom meet by chance.
// All releases that serve one database together must agree on it.
const markerCount = 1 << 20

// plan is the writes of one transaction.
type plan struct {
	statements []statement
	// documents is in the order of first use.
	documents []*planned
}

// statement is one write, and the unit to ask about it if it fails.
type statement struct {
	store.Write
	owner *unit
	// document is nil for a write that is not a change of a document that was read.
	document *planned
}

// planned follows one document through a group.
type planned struct {
	key           store.Key
	first, latest bson.Raw
	verified      bool
	// guarded means that a unit which writes something has read it.
	guarded bool
	// verb is that of its first statement, and last the index of its latest, or -1.
	verb    store.Verb
	last    int
	written bool
	locked  bool
}

// plan turns a group into statements. verified has the documents that the transaction has compared already.
func (e *Engine) plan(ctx context.Context, g *group, verified store.Documents) (*plan, error) {
	p := &plan{statements: make([]statement, 0, 4*len(g.units))}
	rules := constraints{ctx: ctx, store: e.store, grouped: len(g.units) > 1}
	byEntry := make(map[*entry]*planned, 2*len(g.units))
	for _, u := range g.units {
		first := len(p.statements)
		writes := len(u.writes) > 0 || slices.ContainsFunc(u.accesses, func(a access) bool { return a.after != nil })
		for _, a := range u.accesses {
			d := byEntry[a.entry]
			if d == nil {
				d = &planned{key: a.entry.key, first: a.before.doc, latest: a.before.doc, last: -1, locked: g.locked[a.entry.key]}
				_, d.verified = verified[d.key]
				byEntry[a.entry], p.documents = d, append(p.documents, d)
			}
			if !bytes.Equal(d.latest, a.before.doc) {
				return nil, store.ErrMismatch // two units disagree, and only a read can say which is right
			}
			if d.guarded = d.guarded || writes; a.after != nil {
				p.change(d, u, a.after.doc, &rules)
			}
		}
		p.freeValuesFirst(first)
	}
	p.settle()
	for _, u := range g.units {
		for _, write := range u.writes {
			p.statements = append(p.statements, statement{Write: write, owner: u})
		}
	}
	p.sort(&rules)
	return p, nil
}

// change merges consecutive changes to a document into one write, unless the database might have refused the state between.
func (p *plan) change(d *planned, owner *unit, after bson.Raw, rules *constraints) {
	before := d.latest
	d.latest = after
	if d.last >= 0 && before != nil && after != nil && !rules.mayRefuse(d.key.Namespace, before, after) {
		p.statements[d.last].Doc = after
		return
	}
	d.last = len(p.statements)
	p.statements = append(p.statements, statement{store.Change(d.key.Namespace, before, after), owner, d})
}

// freeValuesFirst orders one unit's statements as deletes, updates and inserts,
// so that a unique value can pass from one of its documents to another.
func (p *plan) freeValuesFirst(from int) {
	own := p.statements[from:]
	slices.SortStableFunc(own, func(a, b statement) int { return cmp.Compare(b.Verb, a.Verb) })
	for i, s := range own {
		s.document.last = from + i
	}
}

// settle drops the changes that cancelled out, and makes each document's first write compare it if nothing has.
func (p *plan) settle() {
	// An update that changes nothing takes no lock, so such a document counts as only read.
	p.statements = slices.DeleteFunc(p.statements, func(s statement) bool { return s.Verb == store.VerbUpdate && bytes.Equal(s.Before, s.Doc) })
	for i := range p.statements {
		if s, d := &p.statements[i], p.statements[i].document; !d.written {
			d.written, d.verb, s.Compare = true, s.Verb, !d.verified && s.Before != nil
		}
	}
}

// sort puts the writes of one collection and one verb together, which the server
// handles faster. Rivals that write in one order also meet first at the same
// document, so that only one of them fails. Under a unique index the order of
// the units must stay, since it decides which of them gets a value.
func (p *plan) sort(rules *constraints) {
	urgent := map[store.Namespace]int{}
	for _, d := range p.documents {
		if d.locked {
			urgent[d.key.Namespace] = -1
		}
	}
	slices.SortStableFunc(p.statements, func(a, b statement) int {
		x, y := a.document, b.document
		switch {
		case a.Namespace != b.Namespace:
			return cmp.Or(urgent[a.Namespace]-urgent[b.Namespace], cmp.Compare(a.Namespace, b.Namespace))
		case x == nil && y == nil:
			return cmp.Compare(a.Verb, b.Verb)
		case x == nil || y == nil:
			return trueFirst(x != nil, y != nil)
		case x == y || rules.keepOrder(a.Namespace):
			return 0
		}
		return cmp.Or(trueFirst(x.locked, y.locked), cmp.Compare(x.verb, y.verb), x.key.Compare(y.key))
	})
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

func (p *plan) writesAll(keys []store.Key) bool {
	written := map[store.Key]bool{}
	for _, d := range p.documents {
		written[d.key] = d.written
	}
	return !slices.ContainsFunc(keys, func(key store.Key) bool { return !written[key] })
}

// markers prevents write skew. A read conflicts with nothing, and a document that
// was only read must not be touched. But under snapshot isolation every cycle has
// two transactions in a row that each only read something, where the second writes
// what the first read. So a transaction that only reads a document marks every key
// that it reads or writes, and those two then conflict. No other needs a marker.
func (p *plan) markers() []statement {
	if !slices.ContainsFunc(p.documents, func(d *planned) bool { return d.guarded && !d.written }) {
		return nil
	}
	type marker struct {
		database string
		number   uint32
	}
	var markers []marker
	for _, d := range p.documents {
		if database, _ := d.key.Namespace.Split(); d.guarded {
			markers = append(markers, marker{database, d.key.Hash() % markerCount})
		}
	}
	slices.SortFunc(markers, func(a, b marker) int {
		return cmp.Or(cmp.Compare(a.database, b.database), cmp.Compare(a.number, b.number))
	})
	var statements []statement
	for _, m := range slices.Compact(markers) {
		statements = append(statements, statement{Write: store.Mark(m.database, m.number)})
	}
	return statements
}

// constraints asks the store about each collection once, and only when the answer matters.
type constraints struct {
	ctx     context.Context
	store   store.Store
	grouped bool
	known   map[store.Namespace]store.Constraints
}

func (c *constraints) of(namespace store.Namespace) store.Constraints {
	rules, known := c.known[namespace]
	if !known {
		if rules = c.store.Constraints(c.ctx, namespace); c.known == nil {
			c.known = map[store.Namespace]store.Constraints{}
		}
		c.known[namespace] = rules
	}
	return rules
}

func (c *constraints) keepOrder(namespace store.Namespace) bool {
	if !c.grouped {
		return true
	}
	rules := c.of(namespace)
	return rules.Unknown || len(rules.Unique) > 0
}

func (c *constraints) mayRefuse(namespace store.Namespace, before, after bson.Raw) bool {
	rules := c.of(namespace)
	if rules.Unknown || rules.Validated || len(rules.Unique) == 0 {
		return rules.Unknown || rules.Validated
	}
	for name := range document.Changes(before, after) {
		if rules.Unique[string(name)] {
			return true
		}
	}
	return false
}
