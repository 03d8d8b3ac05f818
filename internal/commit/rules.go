package commit

import (
	"context"
	"strings"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// rulesMaxAge is how soon an index or a validator added to a busy collection is noticed.
const rulesMaxAge = time.Second

// rules caches what MongoDB itself checks on the entity collection. It is read
// only when a group changes an entry twice.
type rules struct {
	mu     sync.Mutex
	judged *judgedFields
	read   time.Time
}

// judgedFields are the top-level fields whose values the server may refuse.
type judgedFields struct {
	all   bool
	names map[string]bool
}

func (e *Engine) judgedFields(ctx context.Context) *judgedFields {
	e.rules.mu.Lock()
	defer e.rules.mu.Unlock()
	if time.Since(e.rules.read) > rulesMaxAge {
		judged := &judgedFields{names: map[string]bool{}}
		if err := Bounded(ctx, 0, func(ctx context.Context) error { return judged.read(ctx, e) }); err != nil {
			judged.all = true
		}
		e.rules.judged, e.rules.read = judged, time.Now()
	}
	return e.rules.judged
}

func (j *judgedFields) read(ctx context.Context, e *Engine) error {
	options, err := CollectionOptions(ctx, e.db, e.Name)
	if err != nil {
		return err
	}
	j.all = document.Get(options, "validator").Type != 0
	indexes, err := Indexes(ctx, e.db.Collection(e.Name))
	for _, index := range indexes {
		if index.Unique {
			j.add(index.Key)
			j.add(index.Partial)
		}
	}
	return err
}

// add takes every name in a key or a filter. Operators do no harm among them.
func (j *judgedFields) add(doc bson.Raw) {
	for name, value := range document.Members(doc) {
		top, _, _ := strings.Cut(string(name), ".")
		j.names[top] = true
		if value.Type == bson.TypeEmbeddedDocument || value.Type == bson.TypeArray {
			j.add(value.Value)
		}
	}
}

func (j *judgedFields) touchedBy(change Change) bool {
	if j.all || len(j.names) == 0 {
		return j.all
	}
	for name := range document.Changes(change.Before.Doc, change.After.Doc) {
		if j.names[string(name)] {
			return true
		}
	}
	return false
}
