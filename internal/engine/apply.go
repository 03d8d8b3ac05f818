package engine

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/oncebox/oncebox/internal/store"
)

// maxProbes bounds the commands that a blocked unit spends on finding what blocks it.
const maxProbes = 16

// refusedError is the store's refusal of one unit's write.
type refusedError struct {
	owner *unit
	err   error
}

func (e *refusedError) Error() string { return e.err.Error() }
func (e *refusedError) Unwrap() error { return e.err }

// heldError is a write conflict that is known to be about one of a few documents, or about none if keys is empty.
type heldError struct {
	keys []store.Key
	err  error
}

func (e *heldError) Error() string { return e.err.Error() }
func (e *heldError) Unwrap() error { return e.err }

// apply sends the statements and their markers. A conflict does not name its
// write, so when probing they go a few at a time and the failing command tells.
func (p *plan) apply(ctx context.Context, tx store.Transaction, probing bool) error {
	statements := append(p.statements, p.markers()...)
	if !probing {
		return applyAll(ctx, tx, statements)
	}
	for few := range slices.Chunk(statements, 1+len(statements)/maxProbes) {
		err := applyAll(ctx, tx, few)
		if errors.Is(err, store.ErrWriteConflict) {
			held := &heldError{err: err}
			for _, s := range few {
				if s.document != nil {
					held.keys = append(held.keys, s.document.key)
				}
			}
			return held
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func applyAll(ctx context.Context, tx store.Transaction, statements []statement) error {
	if len(statements) == 0 {
		return nil
	}
	writes := make([]store.Write, len(statements))
	for i, s := range statements {
		writes[i] = s.Write
	}
	err := tx.Write(ctx, writes)
	if refused, ok := errors.AsType[*store.WriteError](err); ok {
		return &refusedError{statements[refused.Index].owner, refused.Err}
	}
	return err
}

// compareUnverified compares the documents that neither a read nor a write has.
func (p *plan) compareUnverified(ctx context.Context, tx store.Transaction) error {
	var keys []store.Key
	for _, d := range p.documents {
		if !d.verified && !d.written {
			keys = append(keys, d.key)
		}
	}
	stored, err := readInto(ctx, tx, keys)
	for _, d := range p.documents {
		if doc, read := stored[d.key]; read && !bytes.Equal(doc, d.first) {
			return store.ErrMismatch
		}
	}
	return err
}
