package mongostore

import (
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// The commands are built here because the driver's bulk writes encode every
// document again, and drop the labels that say whether to retry.

// statement is a write in MongoDB's terms.
type statement struct {
	namespace store.Namespace
	// verb is "insert", "update" or "delete".
	verb string
	// doc is a document, or update operators.
	filter, doc bson.Raw
	upsert      bool
}

// statementOf translates a write, which also undoes the document's lock if it has one.
func statementOf(w store.Write, lock lockKind) statement {
	s := statement{namespace: w.Namespace, verb: "update", filter: w.Filter, doc: w.Doc}
	switch w.Verb {
	case store.VerbInsert:
		s.verb = "insert"
	case store.VerbMark:
		s.doc, s.upsert = document.New(0).Open("$inc").Int("marks", 1).Close().Done(), true
	case store.VerbDelete:
		if s.verb = "delete"; w.Filter == nil {
			s.filter = filterOf(w, nil)
		}
	case store.VerbUpdate:
		if w.Filter == nil {
			edits, exact := document.Edits(w.Before, w.Doc)
			if s.filter = filterOf(w, edits); lock == byField {
				edits = append(edits, document.Edit{Path: lockField})
			}
			if exact && lock != byOrder {
				s.doc = operatorsOf(edits)
			}
		}
	}
	return s
}

// filterOf selects the document of a change and, if the write is to compare it, only in its earlier state.
func filterOf(w store.Write, edits []document.Edit) bson.Raw {
	id := document.Get(w.Before, "_id")
	if !w.Compare {
		return document.New(len(id.Value)+16).Value("_id", id).Done()
	}
	// The server takes 5 and 5.0 for equal, so a change of type alone needs more. The size tells
	// most. A long and a double have the same size, and matter where this write would undo the change.
	filter := document.New(len(w.Before)+256).Value("_id", id).Open("$expr").OpenArray("$eq").
		OpenArray("0").String("0", "$$ROOT").Open("1").String("$bsonSize", "$$ROOT").Close().Close().
		Open("1").OpenArray("$literal").Document("0", w.Before).Int("1", int64(len(w.Before))).Close().Close().
		Close().Close()
	for _, edit := range edits {
		if kind := edit.Old.Type; kind == bson.TypeInt64 || kind == bson.TypeDouble {
			filter.Open(edit.Path).Int("$type", int64(kind)).Close()
		}
	}
	return filter.Done()
}

func operatorsOf(edits []document.Edit) bson.Raw {
	operators := document.New(96)
	for _, operator := range []string{"$set", "$unset"} {
		opened := false
		for _, edit := range edits {
			removed := edit.New.Type == 0
			if removed != (operator == "$unset") {
				continue
			}
			if !opened {
				opened = true
				operators.Open(operator)
			}
			if removed {
				operators.Bool(edit.Path, true)
			} else {
				operators.Value(edit.Path, edit.New)
			}
		}
		if opened {
			operators.Close()
		}
	}
	return operators.Done()
}

func (s statement) size() int {
	const overhead = 64 // more than a command adds around it
	return len(s.filter) + len(s.doc) + overhead
}

// alike reports whether two statements fit one command of the older kind.
func (s statement) alike(other statement) bool {
	return s.namespace == other.namespace && s.verb == other.verb
}

// bulkCommand takes any statements. It needs MongoDB 8.
func bulkCommand(batch []statement, size int) bson.Raw {
	var namespaces []store.Namespace
	command := document.New(size+256).Int("bulkWrite", 1).Bool("errorsOnly", true).OpenArray("ops")
	for i, s := range batch {
		if !slices.Contains(namespaces, s.namespace) {
			namespaces = append(namespaces, s.namespace)
		}
		command.Open(strconv.Itoa(i)).Int(s.verb, int64(slices.Index(namespaces, s.namespace)))
		switch s.verb {
		case "insert":
			command.Document("document", s.doc)
		case "update":
			command.Document("filter", s.filter).Document("updateMods", s.doc)
		case "delete":
			command.Document("filter", s.filter)
		}
		s.end(command)
	}
	command.Close().OpenArray("nsInfo")
	for i, namespace := range namespaces {
		command.Open(strconv.Itoa(i)).String("ns", string(namespace)).Close()
	}
	return command.Close().Done()
}

// collectionCommand takes statements that are alike.
func collectionCommand(batch []statement, size int) bson.Raw {
	verb, list := batch[0].verb, batch[0].verb+"s"
	if verb == "insert" {
		list = "documents"
	}
	_, collection := batch[0].namespace.Split()
	command := document.New(size+256).String(verb, collection).OpenArray(list)
	for i, s := range batch {
		switch name := strconv.Itoa(i); verb {
		case "insert":
			command.Document(name, s.doc)
		case "update":
			s.end(command.Open(name).Document("q", s.filter).Document("u", s.doc))
		case "delete":
			s.end(command.Open(name).Document("q", s.filter).Int("limit", 1))
		}
	}
	return command.Close().Done()
}

func (s statement) end(command *document.Builder) {
	if s.upsert {
		command.Bool("upsert", true)
	}
	command.Close()
}
