package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/internal/testkit/memstore"
)

// The simulated documents are numbered, lie in two collections, and each hold one number.
const (
	maxDocuments = 6
	missing      = -1
	// forbidden is the number that a validator refuses.
	forbidden = 2

	records store.Namespace = "db.even_inbox"
)

func keyOf(doc int) store.Key {
	return store.StringKey([]store.Namespace{"db.even", "db.odd"}[doc%2], fmt.Sprint(doc))
}

func encode(doc, value int) bson.Raw {
	if value == missing {
		return nil
	}
	return document.New(0).Value("_id", keyOf(doc).ID()).Int("value", int64(value)).Int("parity", int64(value%2)).Done()
}

func decode(doc bson.Raw) int {
	if doc == nil {
		return missing
	}
	return int(document.Get(doc, "value").AsInt64())
}

// workload is what a seed asks for.
type workload struct {
	documents int
	// stamped means that every write stores a new number, and every call that writes changes all that it read.
	// Otherwise numbers come back, and calls only read some documents, which is what allows write skew.
	stamped           bool
	unique, validated bool
	arrivals          []arrival
	disturbances      []disturbance
}

// script is what one call does. All its arrivals do the same.
type script struct {
	id int
	// reads are the documents in the order of reading. The first writes of them are changed.
	reads  []int
	writes int
	// declared calls name their documents in the request, as manifest operations do.
	declared, noRerun bool
	// The rest make a call insert blindly, query, call out, use the driver, or take its time.
	expects, finds, leaves, lends, claims bool
	thinks                                time.Duration
}

type arrival struct {
	script
	instance       int
	after, timeout time.Duration
}

type disturbance struct {
	after time.Duration
	act   func(*world)
}

func newWorkload(random *rand.Rand) (w workload) {
	chance := func(percent int) bool { return random.IntN(100) < percent }
	w = workload{documents: 1 + random.IntN(maxDocuments), stamped: chance(40)}
	w.unique, w.validated = !w.stamped && chance(25), !w.stamped && chance(25)
	span := oneOf(random, time.Millisecond, 20*time.Millisecond, 200*time.Millisecond)
	moment := func() time.Duration { return time.Duration(random.Int64N(int64(span))) }
	for id := range 4 + random.IntN(14) {
		s := script{id: id, reads: random.Perm(w.documents)[:1+random.IntN(min(w.documents, 3))], declared: chance(30), leaves: chance(10)}
		if s.writes = len(s.reads); !w.stamped {
			s.writes = random.IntN(len(s.reads) + 1)
		}
		s.noRerun = s.declared && chance(40)
		s.expects, s.finds, s.lends, s.claims = chance(20), !w.stamped && chance(15), !s.declared && chance(12), !s.declared && chance(8)
		s.thinks = oneOf(random, 0, 0, 0, 0, 0, time.Millisecond, time.Millisecond, 80*time.Millisecond)
		for range oneOf(random, 1, 1, 1, 2, 3) {
			a := arrival{script: s, instance: random.IntN(3), after: moment(), timeout: time.Hour}
			if chance(8) {
				a.timeout = moment()
			}
			w.arrivals = append(w.arrivals, a)
		}
	}
	for i := range oneOf(random, 0, 2, 8) {
		doc, value := random.IntN(w.documents), oneOf(random, missing, 0, 1, 3)
		if w.stamped && value != missing {
			value = 1000 + i
		}
		w.disturbances = append(w.disturbances, disturbance{moment(), func(w *world) { w.writeOutside(doc, value) }})
	}
	held := random.IntN(w.documents)
	for _, rare := range []func(*world){
		(*world).failOver, (*world).failOver, (*world).goDown,
		func(w *world) { w.hold(held, false) }, func(w *world) { w.hold(held, true) },
	} {
		if chance(10) {
			w.disturbances = append(w.disturbances, disturbance{moment(), rare})
		}
	}
	return w
}

func (w workload) rules() map[store.Namespace]memstore.Rules {
	var rules memstore.Rules
	if w.unique {
		rules.Unique = "value"
	}
	if w.validated {
		rules.Validator = func(doc bson.Raw) bool { return decode(doc) != forbidden }
	}
	return map[store.Namespace]memstore.Rules{"db.even": rules}
}

var errRefused = errors.New("refused")

// body returns a script's body, and where it leaves what its latest run read and wrote.
func (w *world) body(s script) (Body, *effect) {
	last := new(effect)
	return func(ctx context.Context, a *Attempt) (*Work, error) {
		*last = effect{}
		if s.claims {
			placeholder := document.New(0).Value("_id", s.record().ID()).Done()
			if _, err := a.Claim(ctx, store.Insert(records, placeholder), store.Delete(records, placeholder)); err != nil {
				return nil, err
			}
		}
		if err := w.read(ctx, a, s, last); err != nil {
			return nil, err
		}
		if time.Sleep(s.thinks); s.leaves {
			if err := a.Leave(ctx); err != nil {
				return nil, err
			}
		}
		sum := s.id
		for _, read := range last.Reads {
			sum += read.Value + 1
		}
		if sum%5 == 0 {
			return nil, errRefused
		}
		work := new(Work)
		for i, doc := range s.reads[:s.writes] {
			value := (sum+i)%5 - 1
			if w.stamped && (value != missing || last.Reads[i].Value == missing) {
				value = 100 + s.id
			}
			last.Writes = append(last.Writes, cell{doc, value})
			work.Changes = append(work.Changes, Change{keyOf(doc), encode(doc, value)})
		}
		if s.lends && a.Lend(ctx, work.Changes[:len(work.Changes)/2]) == nil {
			return nil, errors.New("no transaction")
		}
		work.Writes = []store.Write{store.Insert(records, last.record(s))}
		return work, nil
	}, last
}

func (w *world) read(ctx context.Context, a *Attempt, s script, into *effect) error {
	if s.declared {
		docs, err := a.Take(ctx)
		for i, doc := range docs {
			into.Reads = append(into.Reads, cell{s.reads[i], decode(doc)})
		}
		return err
	}
	for _, number := range s.reads {
		var doc bson.Raw
		var err error
		if s.expects {
			doc, err = a.Expect(ctx, keyOf(number), false)
		} else if docs, getErr := a.Get(ctx, keyOf(number)); getErr == nil {
			doc = docs[0]
		} else {
			err = getErr
		}
		if err != nil {
			return err
		}
		into.Reads = append(into.Reads, cell{number, decode(doc)})
	}
	if !s.finds {
		return nil
	}
	keys, err := a.Find(ctx, store.Query{Namespace: "db.odd", Filter: document.New(0).Int("parity", 1).Done(), Limit: 1}, nil)
	if err != nil || len(keys) == 0 {
		return err
	}
	docs, err := a.Get(ctx, keys...)
	if err != nil {
		return err
	}
	found := cell{slices.IndexFunc([]int{0, 1, 2, 3, 4, 5}, func(doc int) bool { return keyOf(doc) == keys[0] }), decode(docs[0])}
	if into.Reads = append(into.Reads, found); found.Value%2 != 1 {
		w.violate(fmt.Errorf("a query for an odd number returned %v", found))
	}
	return nil
}

func (s script) record() store.Key { return store.StringKey(records, fmt.Sprint(s.id)) }

func (w *world) arrive(e *Engine, a arrival) {
	ctx, cancel := context.WithTimeout(context.Background(), a.timeout)
	defer cancel()
	request := Request{Record: a.record(), NoRerun: a.noRerun, Refused: func(err error) bool { return errors.Is(err, errRefused) }}
	for _, doc := range a.reads {
		if a.declared {
			request.Keys = append(request.Keys, keyOf(doc))
		}
	}
	body, last := w.body(a.script)
	began := w.clock.Add(1)
	outcome, err := e.Execute(ctx, request, body)
	ended := w.clock.Add(1)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.history.answers = append(w.history.answers, answer{a.script, began, ended, outcome, *last, err})
}
