package main

import (
	"context"
	"fmt"
	"iter"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const (
	defaultLimit = 20
	// maxStreamed and maxHeld bound --limit, for a list that is printed as it is read and for one that is not.
	maxStreamed = 1_000_000_000
	maxHeld     = 10_000
	// maxPreview is the most of a stored value that a table shows.
	maxPreview = 200
)

// item is a row of a list.
type item interface {
	// json is what --json prints for it.
	json() any
	cells(now time.Time) []string
}

// items ends after the first error.
type items[T item] = iter.Seq2[T, error]

// cursorItems yields items that are good until the next one is asked for.
func cursorItems[T item](ctx context.Context, open func() (*mongo.Cursor, error), read func(bson.Raw) T) items[T] {
	return func(yield func(T, error) bool) {
		cursor, err := open()
		if err == nil {
			defer cursor.Close(ctx)
			for cursor.Next(ctx) {
				if !yield(read(cursor.Current), nil) {
					return
				}
			}
			err = cursor.Err()
		}
		if err != nil {
			yield(*new(T), err)
		}
	}
}

func sliceItems[Row any, T item](load func() ([]Row, error), read func(Row) T) items[T] {
	return func(yield func(T, error) bool) {
		rows, err := load()
		if err != nil {
			yield(*new(T), err)
			return
		}
		for _, row := range rows {
			if !yield(read(row), nil) {
				return
			}
		}
	}
}

// listing prints the ordered items of several collections as one ordered list.
type listing[T item] struct {
	// noun names an item, and with an s the list in JSON.
	noun        string
	columns     []column
	limit, most int64
	before      func(a, b T) bool
}

func (l *listing[T]) addLimit(cmd *cobra.Command) {
	cmd.Flags().Int64VarP(&l.limit, "limit", "n", defaultLimit, "print at most `N` "+l.noun+"s")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if l.limit < 1 || l.limit > l.most {
			return usage("--limit must be from 1 to %d", l.most)
		}
		return nil
	}
}

// print returns how many items it printed.
func (l *listing[T]) print(a *app, h heading, collections []collection, open func(from collection, limit int64) items[T]) (printed int64, err error) {
	sources := make([]*source[T], len(collections))
	for i, c := range collections {
		// One more than the limit tells whether there are more.
		next, stop := iter.Pull2(open(c, l.limit+1))
		defer stop()
		sources[i] = &source[T]{name: c.Name(), next: next}
		if err := slowly("reading "+c.Name(), sources[i].advance); err != nil {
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
			err = next.advance()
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

func (l *listing[T]) first(sources []*source[T]) (first *source[T]) {
	for _, s := range sources {
		if s.live && (first == nil || l.before(s.head, first.head)) {
			first = s
		}
	}
	return first
}

type source[T item] struct {
	name string
	next func() (T, error, bool)
	head T
	live bool
}

func (s *source[T]) advance() (err error) {
	if s.head, err, s.live = s.next(); err != nil {
		return fmt.Errorf("read %s: %w", s.name, err)
	}
	return nil
}
