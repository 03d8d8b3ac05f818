package operation

import (
	"context"
	"fmt"
	"strconv"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
	"github.com/oncebox/oncebox/manifest"
)

// entryState is an entry as it is stored, or as a call would leave it.
type entryState struct {
	ID string
	// Doc is nil for an entry that does not exist.
	Doc     bson.Raw
	Version int64
	// created is set on the first state of an entry, in the call that writes it.
	created bool
}

func stateOf(id string, doc bson.Raw) *entryState {
	version, _ := document.Whole(document.Get(doc, versionField))
	return &entryState{ID: id, Doc: doc, Version: version}
}

// take returns the request's entries. A call that may change them waits for their turns.
func (c *invocation[In, Out]) take(ctx context.Context, run *call.Run) ([]*entryState, error) {
	docs, err := run.Attempt().Take(ctx)
	if err != nil {
		return nil, err
	}
	states := make([]*entryState, len(docs))
	for i, doc := range docs {
		states[i] = stateOf(c.ids[i], doc)
	}
	if kind := c.declared.Type; kind == manifest.Effect || kind != manifest.Assignment && c.manifest.Entity.Associated {
		err = c.checkOtherSpellings(ctx, states)
	}
	return states, err
}

// change adds an entry's new state to the run's commit.
func (c *Component) change(ctx context.Context, run *call.Run, next *entryState) error {
	run.Change(store.StringKey(c.entities, next.ID), next.Doc, next.ID, next.Version)
	return c.announce(ctx, run, next)
}

// checkOtherSpellings keeps a missing entry from being made up when its id spells
// the key of a stored document of another BSON type. That would give one thing two documents.
func (c *Component) checkOtherSpellings(ctx context.Context, states []*entryState) error {
	var keys []store.Key
	var ids []string
	for _, state := range states {
		if state.Doc != nil {
			continue
		}
		if other := otherSpelling(state.ID); other.Type != 0 {
			key, _ := store.KeyOf(c.entities, other) // each of those types can be an _id
			keys, ids = append(keys, key), append(ids, state.ID)
		}
	}
	docs, err := c.service.Engine.Read(ctx, keys...)
	for i, doc := range docs {
		if doc != nil {
			return invalidEntity(ids[i], fmt.Errorf("it is stored under an _id of type %s, and a manifest's ids are strings; "+
				"use inbox.Track for this collection, or store the _id as a string", document.Get(doc, "_id").Type))
		}
	}
	return err
}

// otherSpelling returns the ObjectID, UUID or integer that an id is the usual text of, or the zero value.
func otherSpelling(id string) (value bson.RawValue) {
	var other any
	if objectID, err := bson.ObjectIDFromHex(id); err == nil {
		other = objectID
	} else if parsed, err := uuid.Parse(id); err == nil && len(id) == len(uuid.Nil.String()) {
		other = bson.Binary{Subtype: bson.TypeBinaryUUID, Data: parsed[:]}
	} else if number, err := strconv.ParseInt(id, 10, 64); err == nil && strconv.FormatInt(number, 10) == id {
		other = number
	} else {
		return value
	}
	value.Type, value.Value, _ = bson.MarshalValue(other) // these types always encode
	return value
}
