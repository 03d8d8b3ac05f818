package operation

import (
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/chain"
	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
)

// Meta is what Oncebox keeps on every entity. Embed it in an entity's type, or
// declare just the fields that you need. A transition deletes its entry by
// setting Deleted; changes to the other fields are ignored.
type Meta struct {
	ID      string     `json:"id"`
	Version int64      `json:"VERSION"`
	Created time.Time  `json:"CREATED"`
	Updated time.Time  `json:"UPDATED"`
	Deleted *time.Time `json:"DELETED"`
}

// An entity has two shapes. The document is what the collection holds. The view
// is what handlers, schemas and replies see: id in place of _id, and the three
// times below as epoch milliseconds.
const (
	created = "CREATED"
	updated = "UPDATED"
	deleted = "DELETED"
	region  = "REGION"

	versionField = "VERSION"
)

func isTime(name string) bool { return name == created || name == updated || name == deleted }

func isSystem(name string) bool {
	return name == "id" || name == "_id" || name == versionField || name == region || isTime(name)
}

func newEntryID() string { return string(chain.New()) }

func isLive(doc bson.Raw) bool { return doc != nil && document.Absent(document.Get(doc, deleted)) }

func viewOf(doc bson.Raw) bson.Raw {
	view, id := document.New(len(doc)), document.Get(doc, "_id")
	if id.Type != 0 {
		view.Value("id", id)
	}
	for name, value := range document.Members(doc) {
		if id.Type != 0 && (string(name) == "_id" || string(name) == "id") {
			continue
		}
		if value.Type == bson.TypeDateTime && isTime(string(name)) {
			value.Type = bson.TypeInt64 // the same eight bytes
		}
		view.Copy(name, value)
	}
	return view.Done()
}

// blankView is an entity before its first write: the manifest's blank over the schema's defaults.
func (c *Component) blankView(id string) bson.Raw {
	blank, _ := c.manifest.Entity.Schema.Fit(document.Value(c.manifest.Entity.Blank))
	return document.Overlay(blank.Value, document.New(80).String("id", id).Int(versionField, 0).Done())
}

// startingView is what a transition or an observation sees of a state.
func (c *Component) startingView(state *entryState, version int64) (bson.Raw, error) {
	if state.Doc == nil && c.manifest.Entity.Associated && version == 0 {
		return c.blankView(state.ID), nil
	}
	if !isLive(state.Doc) {
		return nil, c.notFound(state.ID)
	}
	return viewOf(state.Doc), c.checkState(state, version)
}

func (c *Component) notFound(id string) error {
	return fmt.Errorf("%w: %q in %s", ErrNotFound, id, c.manifest.ID())
}

// checkState refuses an entry that the call must not start from.
func (c *Component) checkState(state *entryState, stated int64) error {
	if err := c.checkFormerFields(state); err != nil {
		return err
	}
	if stated != 0 && stated != state.Version {
		return fmt.Errorf("%w: %q is at %d, not %d", ErrStaleVersion, state.ID, state.Version, stated)
	}
	return nil
}

func invalidEntity(id string, cause error) error {
	return fmt.Errorf("%w %q: %w", ErrInvalidEntity, id, cause)
}

const errUnsettable = document.Unstorable("a top-level name cannot be empty, start with $ or contain a dot")

func takesDate(stored bson.RawValue) bool {
	return document.Absent(stored) || stored.Type == bson.TypeDateTime
}

// successor makes the state that follows from an edited view. With ownID, the view's id is data.
func (c *Component) successor(state *entryState, view bson.Raw, ownID bool, now time.Time) (*entryState, error) {
	stored := state.Doc
	if version := document.Get(stored, versionField); !document.Absent(version) {
		if _, whole := document.Whole(version); !whole {
			return nil, invalidEntity(state.ID, fmt.Errorf("its %s is not a whole number", versionField))
		}
	}
	doc := document.New(len(view)+128).String("_id", state.ID)
	oddNames := false
	for name, value := range document.Members(view) {
		oddNames = oddNames || !document.Settable(name)
		if isSystem(string(name)) {
			continue
		}
		// A date that another program stored as text or as a number stays so.
		if _, dated := c.manifest.Entity.Dates[string(name)]; dated && takesDate(document.Get(stored, string(name))) {
			if at, ok := codec.AsTime(value); ok {
				doc.Time(string(name), at)
				continue
			}
		}
		doc.Copy(name, value)
	}
	doc.Int(versionField, state.Version+1)
	if stored == nil {
		doc.Time(created, now).Int(region, 0)
	}
	for _, name := range []string{"id", created, region} {
		kept := document.Get(stored, name)
		if name == "id" && ownID {
			kept = document.Get(view, name)
		}
		if kept.Type != 0 {
			doc.Value(name, kept)
		}
	}
	doc.Time(updated, now)
	if at, ok := codec.AsTime(document.Get(view, deleted)); ok && !at.IsZero() && at.UnixMilli() != 0 {
		doc.Time(deleted, at)
	} else {
		doc.Null(deleted)
	}
	next := &entryState{ID: state.ID, Doc: doc.Done(), Version: state.Version + 1, created: stored == nil}
	if oddNames {
		for name := range document.Changes(stored, next.Doc) {
			if !document.Settable(name) {
				return nil, invalidEntity(state.ID, fmt.Errorf("field %.200q: %w", name, errUnsettable))
			}
		}
	}
	return next, nil
}
