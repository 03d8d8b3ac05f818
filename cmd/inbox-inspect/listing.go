package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const (
	defaultLimit = 20
	maxLimit     = 1_000_000_000
	// maxPreview is the most of a stored value that a table shows.
	maxPreview = 200
)

// item is a row of a list.
type item interface {
	// json is what --json prints for it.
	json() any
	cells(now time.Time) []string
}

// listing prints the documents of several collections as one ordered list,
// holding only a batch of each.
type listing[T item] struct {
	// noun names an item, and with an s the list in JSON.
	noun    string
	columns []column
	limit   int64
	read    func(collection, bson.Raw) T
	before  func(a, b T) bool
}

func (l *listing[T]) addLimit(cmd *cobra.Command) {
	cmd.Flags().Int64VarP(&l.limit, "limit", "n", defaultLimit, "print at most `N` "+l.noun+"s")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if l.limit < 1 || l.limit > maxLimit {
			return usage("--limit must be from 1 to %d", maxLimit)
		}
		return nil
	}
}

// query opens an ordered cursor of at most limit documents.
type query func(from *mongo.Collection, limit int64) (*mongo.Cursor, error)

// print returns how many items it printed.
func (l *listing[T]) print(ctx context.Context, a *app, h heading, collections []collection, open query) (printed int64, err error) {
	sources := make([]*source[T], len(collections))
	for i, c := range collections {
		// One more than the limit tells whether there are more.
		cursor, err := slowly("reading "+c.Name(), func() (*mongo.Cursor, error) { return open(c.Collection, l.limit+1) })
		if err != nil {
			return 0, fmt.Errorf("read %s: %w", c.Name(), err)
		}
		defer cursor.Close(ctx)
		sources[i] = &source[T]{collection: c, cursor: cursor}
		if err := l.advance(ctx, sources[i]); err != nil {
			return 0, err
		}
	}
	rows := a.out.table("", l.columns...)
	if a.json {
		err = a.out.beginList(h, l.noun+"s")
	}
	next := l.first(sources)
	for ; err == nil && next != nil && printed < l.limit; next = l.first(sources) {
		if a.json {
			err = a.out.item(printed == 0, next.head.json())
		} else {
			rows.row(next.head.cells(h.Now)...)
		}
		if printed++; err == nil {
			err = l.advance(ctx, next)
		}
	}
	rows.end()
	switch {
	case err != nil:
	case a.json:
		a.out.endList(next != nil)
	case printed == 0:
		a.out.line(plain, "No such %s in database %s.", l.noun, h.Database)
	case next != nil:
		a.out.Flush()
		fmt.Fprintf(os.Stderr, "There are more than these %d; raise --limit to see them.\n", printed)
	}
	return printed, err
}

type source[T item] struct {
	collection
	cursor *mongo.Cursor
	head   T
	ended  bool
}

func (l *listing[T]) advance(ctx context.Context, s *source[T]) error {
	if s.ended = !s.cursor.Next(ctx); !s.ended {
		s.head = l.read(s.collection, s.cursor.Current)
	}
	if err := s.cursor.Err(); err != nil {
		return fmt.Errorf("read %s: %w", s.Name(), err)
	}
	return nil
}

func (l *listing[T]) first(sources []*source[T]) (first *source[T]) {
	for _, s := range sources {
		if !s.ended && (first == nil || l.before(s.head, first.head)) {
			first = s
		}
	}
	return first
}
