package record

import (
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/store"
)

// Absent returns writes that insert a placeholder and delete it again. That leaves nothing
// behind, fails with [store.ErrMismatch] if a document has the id, and keeps other transactions
// off the id until this one ends. A read would do none of this for a document written after its snapshot.
func Absent(namespace store.Namespace, id string) []store.Write {
	placeholder := document.New(len(id)+16).String("_id", id).Done()
	return []store.Write{store.Insert(namespace, placeholder), store.Delete(namespace, placeholder)}
}
