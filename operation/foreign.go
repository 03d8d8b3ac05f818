package operation

import (
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/manifest"
)

// layout is how a Go type expects an entity's fields to be named. Other programs may have named them otherwise.
type layout struct {
	shape *document.Shape
	// ownID is set if the type has a field for _id and another for id. Then id is ordinary data.
	ownID bool
}

// layoutOf takes the shape of an entity's type.
func layoutOf(entity *manifest.Entity, shape *document.Shape) layout {
	if shape == nil || entity == nil {
		return layout{shape: shape}
	}
	// Neither a system field nor a property of its own is a misnamed form of another field.
	for other, alias := range shape.Aliases {
		declared := entity.Schema.PropertyFold(other)
		if other == "id" || isSystem(strings.ToUpper(other)) || slices.Contains(alias.Nested, versionField) ||
			declared != "" && declared != alias.Name && entity.Schema.Property(alias.Name) != nil {
			delete(shape.Aliases, other)
		}
	}
	_, key := shape.Fields["_id"]
	_, id := shape.Fields["id"]
	return layout{shape: shape, ownID: key && id}
}

// replyLayout is the layout of the entity, or of each entity, that Out stands for.
func replyLayout[Out any](entity *manifest.Entity) layout {
	shape := codec.ShapeOf[Out](codec.OwnNames)
	if shape != nil && shape.Fields == nil && !shape.Map {
		shape = shape.Elem
	}
	return layoutOf(entity, shape)
}

// show returns a view as the type must see it, unless it holds one of the type's fields under another name.
func (l layout) show(state *entryState, view bson.Raw) (bson.Raw, error) {
	if l.ownID {
		view = renamed(view, map[string]string{"id": "_id"})
		if id := document.Get(state.Doc, "id"); id.Type != 0 {
			view = document.Overlay(view, document.New(0).Value("id", id).Done())
		}
	}
	if err := l.shape.CheckNames(view); err != nil {
		return nil, invalidEntity(state.ID, err)
	}
	return view, nil
}

// idIn returns the entry's id as the type wrote it, or "".
func (l layout) idIn(doc bson.Raw) string {
	id, ok := document.Get(doc, "id").StringValueOK()
	if !ok || l.ownID {
		id, _ = document.Get(doc, "_id").StringValueOK()
	}
	return id
}

// checkFormerFields refuses an entry that still has the system fields of Toa
// before alpha.286. Its version would start again, and a tombstone would pass for a live entry.
func (c *Component) checkFormerFields(state *entryState) error {
	var name string
	tombstone := document.Get(state.Doc, "_deleted")
	switch set, isBoolean := tombstone.BooleanOK(); {
	case !document.Absent(tombstone) && (set || !isBoolean) && c.manifest.Entity.Schema.Property("_deleted") == nil:
		name = "_deleted"
	case state.Version == 0 && document.Get(state.Doc, "_version").Type != 0 && c.manifest.Entity.Schema.Property("_version") == nil:
		name = "_version"
	default:
		return nil
	}
	return invalidEntity(state.ID, fmt.Errorf("field %q is a system field of an earlier release of Toa; if it is your own, declare it under `entity.properties`, and otherwise run "+
		`db.getCollection(%q).updateMany({%[1]s: {$exists: true}}, {$rename: {_version: "VERSION", _created: "CREATED", _updated: "UPDATED", _deleted: "DELETED"}})`,
		name, c.manifest.Collection()))
}

// withGoNumbers gives the numbers of a new entity the types that the Go type has
// for them. They come from YAML, which cannot say whether 0 is an integer or a decimal.
func withGoNumbers(blank, before bson.Raw) bson.Raw {
	out := document.New(len(blank))
	for name, value := range document.Members(blank) {
		switch own := document.Get(before, string(name)); {
		case value.IsNumber() && own.IsNumber():
			value = own
		case value.Type == bson.TypeEmbeddedDocument && own.Type == value.Type:
			value.Value = withGoNumbers(value.Value, own.Value)
		}
		out.Copy(name, value)
	}
	return out.Done()
}
