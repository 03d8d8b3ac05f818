package codec

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

var errTooDeep = document.Unstorable(fmt.Sprintf("nested more than %d levels deep, or refers to itself", MaxDepth))

// writer is the state of one encoding.
type writer struct {
	buf        []byte
	depth      int
	pointers   int
	keep       Keep
	rewrite    Rewrite
	exactTimes bool
	// stored is the document that the value came from, and decimals has its Decimal128s by their text.
	stored   bson.Raw
	decimals map[string]bson.RawValue
}

func (w *writer) value(p *plan, v reflect.Value) (bson.Type, error) {
	start := len(w.buf)
	kind, err := p.encode(w, v)
	if err == nil && kind == bson.TypeEmbeddedDocument && w.rewrite.Type != nil && (v.Type() == w.rewrite.Type || slices.Contains(p.embeds, w.rewrite.Type)) {
		w.buf = append(w.buf[:start], w.rewrite.Document(w.buf[start:])...)
	}
	return kind, err
}

// member writes a name and then the value, whose type is known only afterwards.
func (w *writer) member(name string, write func() (bson.Type, error)) error {
	if strings.IndexByte(name, 0) >= 0 {
		return at(name, document.Unstorable("BSON cannot hold a name that contains NUL"))
	}
	start := len(w.buf)
	w.buf = append(append(append(w.buf, 0), name...), 0)
	kind, err := write()
	if err != nil {
		return at(name, err)
	}
	w.buf[start] = byte(kind)
	return nil
}

func (w *writer) element(name string, p *plan, v reflect.Value) error {
	return w.member(name, func() (bson.Type, error) { return w.value(p, v) })
}

// nested frames what members writes as a document or an array.
func (w *writer) nested(kind bson.Type, members func() error) (bson.Type, error) {
	if w.depth++; w.depth > MaxDepth {
		return 0, errTooDeep
	}
	start := len(w.buf)
	w.buf = append(w.buf, 0, 0, 0, 0)
	if err := members(); err != nil {
		return 0, err
	}
	w.buf = append(w.buf, 0)
	binary.LittleEndian.PutUint32(w.buf[start:], uint32(len(w.buf)-start))
	w.depth--
	return kind, nil
}
