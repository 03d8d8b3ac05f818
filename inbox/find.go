package inbox

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/store"
)

// FindOne returns a document that matches a filter, or [ErrNotFound]. See [Collection.Find].
func (c *Collection[T]) FindOne(ctx context.Context, filter any) (*T, error) {
	return c.one(c.Find(ctx, filter, nil, 1))
}

// Find returns the documents that match a filter, as [Collection.Get] would. sort
// may be nil, and a limit of zero means all. The filter is MongoDB's, operators
// and all, so never build its keys from users' text.
//
// Each document matches in the state that the call sees, its own changes included.
// But the call commits even if a further document has come to match meanwhile, as
// in MongoDB's own transactions. Use a unique index to rule that out.
func (c *Collection[T]) Find(ctx context.Context, filter, sort any, limit int) (values []*T, err error) {
	err = c.within(ctx, func(documents *call.Documents) error {
		query, err := c.query(filter, sort, limit)
		if err != nil {
			return record.Invalid(err)
		}
		keys, err := documents.Find(ctx, query)
		if err != nil {
			return err
		}
		opened, err := c.open(ctx, documents, keys)
		for _, t := range opened {
			values = append(values, t.value)
		}
		return err
	})
	return values, err
}

func (c *Collection[T]) query(filter, sort any, limit int) (query store.Query, err error) {
	if limit < 0 {
		return query, errors.New("the limit is negative")
	}
	// One more than a call may have, so that too many are refused and not cut off.
	if query.Namespace, query.Limit = c.namespace, limit; limit == 0 || limit > MaxDocuments {
		query.Limit = MaxDocuments + 1
	}
	if filter == nil {
		return query, errors.New("the filter is nil; bson.D{} matches every document")
	}
	if query.Filter, err = c.encoding.encode(filter); err != nil {
		return query, fmt.Errorf("the filter: %w", err)
	}
	if operator := indexOperator(query.Filter); operator != "" {
		return query, fmt.Errorf("a tracked filter cannot use %s, which cannot be applied to a call's own changes; find the ids with the driver, and get those", operator)
	}
	value := reflect.ValueOf(sort)
	if kind := value.Kind(); sort == nil || (kind == reflect.Map || kind == reflect.Slice) && value.Len() == 0 {
		return query, nil
	}
	if value.Kind() == reflect.Map && value.Len() > 1 {
		return query, errors.New("a map has no order, so a sort on several fields must be a bson.D")
	}
	if query.Sort, err = c.encoding.encode(sort); err != nil {
		return query, fmt.Errorf("the sort: %w", err)
	}
	return query, nil
}

// indexOperator returns an operator of the filter that works only on stored documents, or "".
func indexOperator(filter []byte) string {
	for name, value := range document.Members(filter) {
		switch operator := string(name); {
		case operator == "$text" || operator == "$where" || operator == "$near" || operator == "$nearSphere":
			return operator
		case value.Type == bson.TypeEmbeddedDocument || value.Type == bson.TypeArray:
			if operator = indexOperator(value.Value); operator != "" {
				return operator
			}
		}
	}
	return ""
}
