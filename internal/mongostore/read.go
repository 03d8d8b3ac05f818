package mongostore

import (
	"context"
	"iter"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// maxKeyBytes keeps the filter of one command well under MongoDB's 16 MiB.
const maxKeyBytes = 4 << 20

// Read implements [store.Store]. It takes one command for each database.
func (s *Store) Read(ctx context.Context, keys []store.Key) (store.Documents, error) {
	docs := make(store.Documents, len(keys))
	for keys := range stretches(keys, sameDatabase) {
		if err := s.read(ctx, keys, docs, true); err != nil {
			return nil, classify(err)
		}
	}
	return docs, nil
}

// Read implements [store.Transaction]. It takes one command for each collection, since a transaction allows no $unionWith.
func (t *transaction) Read(ctx context.Context, keys []store.Key) (store.Documents, error) {
	docs := make(store.Documents, len(keys))
	return docs, t.run(ctx, func(ctx context.Context) error {
		for keys := range stretches(keys, sameCollection) {
			if err := t.store.read(ctx, keys, docs, false); err != nil {
				return err
			}
		}
		return nil
	})
}

func sameCollection(a, b store.Key) bool { return a.Namespace == b.Namespace }

func sameDatabase(a, b store.Key) bool {
	first, _ := a.Namespace.Split()
	second, _ := b.Namespace.Split()
	return first == second
}

// stretches yields the keys in order, divided into those that can go into one command.
func stretches(keys []store.Key, together func(a, b store.Key) bool) iter.Seq[[]store.Key] {
	if !slices.IsSortedFunc(keys, store.Key.Compare) {
		keys = slices.SortedFunc(slices.Values(keys), store.Key.Compare)
	}
	return func(yield func([]store.Key) bool) {
		for rest := keys; len(rest) > 0; {
			count, size := 1, rest[0].Size()
			for ; count < len(rest) && together(rest[0], rest[count]) && size+rest[count].Size() <= maxKeyBytes; count++ {
				size += rest[count].Size()
			}
			if !yield(rest[:count]) {
				return
			}
			rest = rest[count:]
		}
	}
}

// read adds to docs the documents of one database.
func (s *Store) read(ctx context.Context, keys []store.Key, docs store.Documents, durable bool) error {
	parts := slices.Collect(stretches(keys, sameCollection))
	origins, ambiguous := originsOf(parts)
	command := readCommand(parts, len(keys), ambiguous)
	if durable {
		command.Open("readConcern").String("level", "majority").Close()
	}
	db, _ := s.locate(keys[0].Namespace)
	return each(ctx, db, command.Done(), func(doc bson.Raw) error {
		key := store.StoredKey(keys[0].Namespace, doc)
		if ambiguous {
			for name, wrapped := range document.Members(doc) {
				part, _ := strconv.Atoi(string(name))
				doc = wrapped.Value
				key = store.StoredKey(parts[part][0].Namespace, doc)
			}
		} else if len(parts) > 1 {
			key = key.In(origins[key.In("")])
		}
		// A copy, so that one slow call does not keep the whole reply in memory.
		docs[key] = slices.Clone(doc)
		return nil
	})
}

// originsOf says which collection each _id was asked of, and whether some _id was asked of two.
func originsOf(parts [][]store.Key) (origins map[store.Key]store.Namespace, ambiguous bool) {
	if len(parts) == 1 {
		return nil, false
	}
	origins = make(map[store.Key]store.Namespace, len(parts)*len(parts[0]))
	for _, keys := range parts {
		for _, key := range keys {
			if origins[key.In("")] != "" {
				return nil, true
			}
			origins[key.In("")] = key.Namespace
		}
	}
	return origins, false
}

// readCommand starts a command that reads each part from its collection. With wrap,
// each document arrives inside a member that is named by its part's number.
func readCommand(parts [][]store.Key, keys int, wrap bool) *document.Builder {
	c := document.New(256 + 48*keys)
	// One more than can match, so that the first reply is known to be the last.
	batchSize := int64(keys + 1)
	_, first := parts[0][0].Namespace.Split()
	if len(parts) == 1 {
		return matchKeys(c.String("find", first).Open("filter"), parts[0]).Close().Int("batchSize", batchSize)
	}
	stages := func(part int) (count int) {
		matchKeys(c.Open("0").Open("$match"), parts[part]).Close().Close()
		if !wrap {
			return 1
		}
		c.Open("1").Open("$replaceWith").String(strconv.Itoa(part), "$$ROOT").Close().Close()
		return 2
	}
	c.String("aggregate", first).OpenArray("pipeline")
	before := stages(0)
	for part := 1; part < len(parts); part++ {
		_, collection := parts[part][0].Namespace.Split()
		c.Open(strconv.Itoa(before+part-1)).Open("$unionWith").String("coll", collection).OpenArray("pipeline")
		stages(part)
		c.Close().Close().Close()
	}
	return c.Close().Open("cursor").Int("batchSize", batchSize).Close()
}

// matchKeys adds a condition on _id. No valid _id can be taken for an operator: see [store.KeyOf].
func matchKeys(c *document.Builder, keys []store.Key) *document.Builder {
	if len(keys) == 1 {
		return c.Value("_id", keys[0].ID()) // the server has a shortcut for this form
	}
	c.Open("_id").OpenArray("$in")
	for i, key := range keys {
		c.Value(strconv.Itoa(i), key.ID())
	}
	return c.Close().Close()
}

// each runs a command that returns a cursor. Every reply has its own time limit,
// so that large documents cannot time out the calls that share their read.
func each(ctx context.Context, db *mongo.Database, command bson.Raw, visit func(bson.Raw) error) error {
	var cursor *mongo.Cursor
	err := Bounded(ctx, len(command), func(ctx context.Context) (err error) {
		cursor, err = db.RunCommandCursor(ctx, []byte(command))
		return err
	})
	if err != nil {
		return err
	}
	return drain(ctx, cursor, visit)
}

func drain(ctx context.Context, cursor *mongo.Cursor, visit func(bson.Raw) error) (err error) {
	for err == nil && next(ctx, cursor) {
		err = visit(cursor.Current)
	}
	if err == nil {
		err = cursor.Err()
	}
	if cursor.ID() == 0 {
		_ = cursor.Close(ctx) // it sends nothing
	} else {
		_ = Bounded(ctx, 0, cursor.Close) // otherwise the server times the cursor out
	}
	return err
}

func next(ctx context.Context, cursor *mongo.Cursor) (more bool) {
	if cursor.RemainingBatchLength() > 0 || cursor.ID() == 0 {
		return cursor.Next(ctx)
	}
	_ = Bounded(ctx, store.MaxDocument, func(ctx context.Context) error {
		more = cursor.Next(ctx)
		return nil // the cursor keeps its error
	})
	return more
}
