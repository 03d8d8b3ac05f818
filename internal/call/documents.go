package call

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/engine"
	"github.com/oncebox/oncebox/internal/store"
)

// MaxDocuments bounds the tracked documents that one run reads or inserts.
const MaxDocuments = 10_000

// Document is a stored document in a handler's hands.
type Document interface {
	// Load makes it stand for a stored state, which is nil if the document is missing.
	Load(stored bson.Raw) error
	// State returns the document as the handler has it now, or nil if it is missing or deleted.
	State() (bson.Raw, error)
}

// Documents are those that one run has opened. It hands out one Document for each key.
type Documents struct {
	Attempt *engine.Attempt

	// entries are the keys of the manifest's entities, which the handler has in another form.
	entries []store.Key
	open    map[store.Key]Document
	order   []store.Key
	owners  map[any]Document
	// count and bytes are what the run has used of its limits.
	count, bytes int
	queried      bool
}

// WithDocuments runs work on the documents of a handler that is still running.
func (r *Run) WithDocuments(work func(*Documents) error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return ErrNoCall
	}
	if r.failure != nil {
		return r.failure
	}
	err := work(&r.documents)
	// The run could not go on correctly after these, even if the handler does.
	if errors.Is(err, engine.ErrChangedTwice) || errors.Is(err, store.ErrTooLarge) {
		r.failure = err
	}
	return err
}

// UsedDocuments reports whether the handler has asked for any tracked document.
func (r *Run) UsedDocuments() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.documents.count > 0 || r.documents.queried
}

// Opened returns the run's Document for a key, or nil.
func (d *Documents) Opened(key store.Key) Document { return d.open[key] }

// Open returns the Document of each key. blank makes one for a key that the run has not opened before.
func (d *Documents) Open(ctx context.Context, keys []store.Key, blank func() Document) ([]Document, error) {
	direct := d.Attempt.Direct()
	var wanted []store.Key
	listed := map[store.Key]bool{}
	for _, key := range keys {
		// In a transaction of its own, the handler may have changed a document through the driver since.
		if !listed[key] && (d.open[key] == nil || direct) {
			listed[key], wanted = true, append(wanted, key)
		}
	}
	if err := d.checkNew(wanted); err != nil {
		return nil, err
	}
	for len(wanted) > 0 {
		// A few at a time if they are large, so that too many bytes are refused before they are all in memory.
		count := min(len(wanted), 1+(store.MaxCallBytes-d.bytes)/(1+d.Attempt.UsualSize(wanted[0].Namespace)))
		if err := d.load(ctx, wanted[:count], blank); err != nil {
			return nil, err
		}
		wanted = wanted[count:]
	}
	opened := make([]Document, len(keys))
	for i, key := range keys {
		opened[i] = d.open[key]
	}
	return opened, nil
}

// Create is Open for one key that is about to be inserted. See [engine.Attempt.Expect].
func (d *Documents) Create(ctx context.Context, key store.Key, generated bool, blank func() Document) (Document, error) {
	keys := []store.Key{key}
	if d.open[key] != nil {
		opened, err := d.Open(ctx, keys, blank)
		if err != nil {
			return nil, err
		}
		return opened[0], nil
	}
	if err := d.checkNew(keys); err != nil {
		return nil, err
	}
	stored, err := d.Attempt.Expect(ctx, key, generated)
	if err == nil {
		err = d.add(key, stored, blank())
	}
	return d.open[key], err
}

// Find returns the keys of the documents that match a query in the states that the run sees.
func (d *Documents) Find(ctx context.Context, query store.Query) ([]store.Key, error) {
	d.queried = true
	changes, err := d.Changes()
	if err != nil {
		return nil, err
	}
	return d.Attempt.Find(ctx, query, changes)
}

// Claim notes that a pointer of the handler's now stands for a document, and returns the one that it stood for, or nil.
func (d *Documents) Claim(pointer any, owner Document) (earlier Document) {
	if d.owners == nil {
		d.owners = map[any]Document{}
	}
	earlier, d.owners[pointer] = d.owners[pointer], owner
	return earlier
}

// checkNew counts the keys that are not open yet, before anything is read for them.
func (d *Documents) checkNew(keys []store.Key) error {
	if d.open == nil {
		d.open = make(map[store.Key]Document, len(d.entries)+len(keys))
		for _, key := range d.entries {
			d.open[key] = nil
		}
	}
	count := 0
	for _, key := range keys {
		if opened, listed := d.open[key]; listed && opened == nil {
			return fmt.Errorf("%w: the call has this document of %s as its entity already; change it there", ErrInvalidEntity, key.Namespace)
		} else if !listed {
			count++
		}
	}
	return d.Use(count, 0)
}

// Use counts documents and bytes against the limits of one run.
func (d *Documents) Use(count, bytes int) error {
	if d.count += count; d.count > MaxDocuments {
		return fmt.Errorf("%w: the call uses more than the limit of %d tracked documents", store.ErrTooLarge, MaxDocuments)
	}
	if d.bytes += bytes; d.bytes > store.MaxCallBytes {
		return fmt.Errorf("%w: the call reads more than the limit of %d bytes", store.ErrTooLarge, store.MaxCallBytes)
	}
	return nil
}

func (d *Documents) load(ctx context.Context, keys []store.Key, blank func() Document) error {
	earlier := make([]bson.Raw, len(keys))
	for i, key := range keys {
		if d.open[key] != nil {
			earlier[i] = d.Attempt.Known(key)
		}
	}
	docs, err := d.Attempt.Get(ctx, keys...)
	for i, key := range keys {
		switch opened := d.open[key]; {
		case err != nil:
		case opened == nil:
			err = d.add(key, docs[i], blank())
		case !bytes.Equal(earlier[i], docs[i]):
			err = reload(opened, key, earlier[i], docs[i])
		}
	}
	return err
}

func (d *Documents) add(key store.Key, stored bson.Raw, opened Document) error {
	err := d.Use(0, len(stored))
	if err == nil {
		err = opened.Load(stored)
	}
	if err == nil {
		d.open[key], d.order = opened, append(d.order, key)
	}
	return err
}

// reload shows the handler what it did to a document through the driver, unless it has changed its own copy too.
func reload(opened Document, key store.Key, earlier, now bson.Raw) error {
	state, err := opened.State()
	if err == nil && document.Equivalent(state, earlier) {
		if err = opened.Load(now); err == nil {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("%w (in %s)", engine.ErrChangedTwice, key.Namespace), err)
}

// Changes returns the state of each open document, changed or not.
func (d *Documents) Changes() ([]engine.Change, error) {
	changes := make([]engine.Change, len(d.order))
	for i, key := range d.order {
		state, err := d.open[key].State()
		if err != nil {
			return nil, err
		}
		changes[i] = engine.Change{Key: key, Doc: state}
	}
	return changes, nil
}

// firstChanged returns the collection of the first state that differs from what was read, or "".
func (d *Documents) firstChanged(changes []engine.Change) store.Namespace {
	for _, change := range changes {
		if !bytes.Equal(change.Doc, d.Attempt.Known(change.Key)) {
			return change.Key.Namespace
		}
	}
	return ""
}
