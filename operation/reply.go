package operation

import (
	"bytes"
	"reflect"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
)

// inReplies makes each entity inside a reply show what the call commits.
func (f *form[E]) inReplies(open []*opened[E]) codec.Rewrite {
	isStruct := reflect.TypeFor[E]().Kind() == reflect.Struct
	var find func(bson.Raw) *opened[E]
	return codec.Rewrite{Type: reflect.TypeFor[E](), Document: func(doc bson.Raw) bson.Raw {
		if find == nil {
			find = f.finder(open, isStruct)
		}
		o := find(doc)
		// A copy made before the handler's change is the old state, and keeps the old version.
		if o == nil || o.committed == nil || bytes.Equal(doc, o.before) && !bytes.Equal(doc, o.after) {
			return slices.Clone(doc)
		}
		committed := document.New(0)
		for name, value := range document.Members(viewOf(o.committed.Doc)) {
			if string(name) == "id" && f.ownID {
				continue
			}
			if isSystem(string(name)) && (!isStruct || string(name) == "id" || string(name) == versionField || f.declares(string(name))) {
				committed.Copy(name, value)
			}
		}
		if !f.ownID {
			doc = renamed(doc, map[string]string{"_id": "id"})
		}
		return document.Overlay(doc, committed.Done())
	}}
}

// finder tells which of a call's entities a document is: by its id, or with none by its content.
func (f *form[E]) finder(open []*opened[E], isStruct bool) func(bson.Raw) *opened[E] {
	byID, byContent := make(map[string]*opened[E], len(open)), map[string]*opened[E]{}
	for _, o := range open {
		byID[o.state.ID], byID[f.idIn(o.before)] = o, o
		if isStruct && f.idIn(o.after) == "" {
			byContent[string(o.after)] = o
		}
	}
	return func(doc bson.Raw) *opened[E] {
		if id := f.idIn(doc); id != "" {
			return byID[id]
		}
		if isStruct && len(open) == 1 && f.idIn(open[0].before) == "" {
			return open[0]
		}
		return byContent[string(doc)]
	}
}

func (f *form[E]) declares(system string) bool {
	return slices.ContainsFunc(f.system, func(field codec.Field) bool { return field.Name == system })
}
