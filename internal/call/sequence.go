package call

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/event"
	"github.com/oncebox/oncebox/internal/store"
)

// sequenceCount is how many counters an outbox has. Keys share them by hash, so
// that their number stays bounded without any ever being removed and starting
// again. All releases must agree on it.
const sequenceCount = 1 << 20

// sequence is a counter that a run raises by one. It is a document like any other,
// so the calls that raise it commit in the order of their numbers.
type sequence struct {
	id   bson.RawValue
	next int64
}

func (s *sequence) Load(stored bson.Raw) error {
	last, whole := document.Whole(document.Get(stored, "last"))
	if stored != nil && !whole {
		return fmt.Errorf("the counter %s in %s is damaged: its last number is not a whole number", s.id, event.SequencesCollection)
	}
	s.next = last + 1
	return nil
}

func (s *sequence) State() (bson.Raw, error) {
	return document.New(0).Value("_id", s.id).Int("last", s.next).Done(), nil
}

// nextInSequence returns the run's place among the calls that emit under a key. It runs under the run's lock.
func (r *Run) nextInSequence(ctx context.Context, key string) (int64, error) {
	service := r.Service
	namespace := store.NamespaceOf(service.Store.Database().Name(), event.SequencesCollection)
	if err := service.Store.Ensure(ctx, namespace); err != nil {
		return 0, err
	}
	// The database's name is left out, so that a copy under another name goes on counting.
	counter := store.StringKey(namespace, fmt.Sprintf("%s/%d", service.Collection, store.StringKey("", key).Hash()%sequenceCount))
	opened, err := r.documents.Open(ctx, []store.Key{counter}, func() Document { return &sequence{id: counter.ID()} })
	if err != nil {
		return 0, err
	}
	return opened[0].(*sequence).next, nil
}
