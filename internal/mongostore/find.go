package mongostore

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// Find implements [store.Store].
func (s *Store) Find(ctx context.Context, query store.Query) ([]bson.Raw, error) {
	docs, err := s.find(Outside(ctx), query)
	return docs, classify(err)
}

// Find implements [store.Transaction].
func (t *transaction) Find(ctx context.Context, query store.Query) (docs []bson.Raw, err error) {
	err = t.run(ctx, func(ctx context.Context) error {
		docs, err = t.store.find(ctx, query)
		return err
	})
	return docs, err
}

func (s *Store) find(ctx context.Context, query store.Query) ([]bson.Raw, error) {
	db, collection := s.locate(query.Namespace)
	command := document.New(len(query.Filter)+128).String("find", collection).Document("filter", query.Filter)
	if query.Sort != nil {
		command.Document("sort", query.Sort)
	}
	command.Int("limit", int64(query.Limit)).Int("batchSize", int64(query.Limit)+1)
	if mongo.SessionFromContext(ctx) == nil {
		command.Open("readConcern").String("level", "local").Close()
	}
	// A user's query may rightly be slow, so only the caller's context bounds it.
	cursor, err := db.RunCommandCursor(ctx, []byte(command.Done()))
	if err != nil {
		return nil, err
	}
	var docs []bson.Raw
	err = drain(ctx, cursor, collect(&docs))
	return docs, err
}

// collect copies documents, up to what one call may read.
func collect(docs *[]bson.Raw) func(bson.Raw) error {
	size := 0
	return func(doc bson.Raw) error {
		if size += len(doc); size > store.MaxCallBytes {
			return fmt.Errorf("%w: the documents that match take more than the limit of %d bytes", store.ErrTooLarge, store.MaxCallBytes)
		}
		*docs = append(*docs, slices.Clone(doc))
		return nil
	}
}

// Match implements [store.Store]. The server judges, so that a filter means just what it does in Find.
func (s *Store) Match(ctx context.Context, query store.Query, docs []bson.Raw) (matched []bson.Raw, err error) {
	c := document.New(256).Int("aggregate", 1).OpenArray("pipeline").Open("0").Open("$documents").OpenArray("$literal")
	for i, doc := range docs {
		c.Document(strconv.Itoa(i), doc)
	}
	c.Close().Close().Close().Open("1").Document("$match", query.Filter).Close()
	if query.Sort != nil {
		c.Open("2").Document("$sort", query.Sort).Close()
	}
	if c.Close().Open("cursor").Int("batchSize", int64(len(docs))+1).Close(); c.Len() > store.MaxDocument {
		return nil, fmt.Errorf("%w: the fields that a filter names take more than %d bytes in the documents that have changed", store.ErrTooLarge, store.MaxDocument)
	}
	db, _ := s.locate(query.Namespace)
	err = each(Outside(ctx), db, c.Done(), collect(&matched))
	return matched, classify(err)
}
