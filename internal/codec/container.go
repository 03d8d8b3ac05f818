package codec

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/base64"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/oncebox/oncebox/internal/document"
)

func (c compiler) pointer(p *plan, t reflect.Type) error {
	elem, err := c.compile(t.Elem())
	p.pointee = elem
	p.encode = func(w *writer, v reflect.Value) (bson.Type, error) {
		if v.IsNil() {
			return bson.TypeNull, nil
		}
		// Pointers can form a cycle with no document in it.
		if w.pointers++; w.pointers > 2*MaxDepth {
			return 0, errTooDeep
		}
		kind, err := w.value(elem, v.Elem())
		w.pointers--
		return kind, err
	}
	p.decode = func(value bson.RawValue, target reflect.Value) error {
		fresh := reflect.New(t.Elem())
		target.Set(fresh)
		return elem.read(value, fresh.Elem())
	}
	return err
}

func (c compiler) sequence(p *plan, t reflect.Type) error {
	if t.Kind() == reflect.Slice && t.Elem() == reflect.TypeFor[byte]() {
		p.encode, p.decode = encodeBytes, decodeBytes
		return nil
	}
	elem, err := c.compile(t.Elem())
	p.encode = func(w *writer, v reflect.Value) (bson.Type, error) {
		if v.Kind() == reflect.Slice && v.IsNil() {
			return bson.TypeNull, nil
		}
		return w.nested(bson.TypeArray, func() error {
			for i := range v.Len() {
				if err := w.element(strconv.Itoa(i), elem, v.Index(i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	p.decode = func(value bson.RawValue, target reflect.Value) error { return decodeSequence(elem, value, target) }
	return err
}

func decodeSequence(elem *plan, value bson.RawValue, target reflect.Value) error {
	if value.Type == bson.TypeBinary && isByteArray(target.Type()) {
		return decodeByteArray(value, target)
	}
	if value.Type != bson.TypeArray {
		return mismatch(value, target)
	}
	length := 0
	for range document.Members(value.Value) {
		length++
	}
	if target.Kind() == reflect.Slice {
		target.Set(reflect.MakeSlice(target.Type(), length, length))
	} else if length != target.Len() {
		return fmt.Errorf("%d elements do not fit a Go %s", length, target.Type())
	}
	i := 0
	for name, element := range document.Members(value.Value) {
		if err := elem.read(element, target.Index(i)); err != nil {
			return at(string(name), err)
		}
		i++
	}
	return nil
}

func isByteArray(t reflect.Type) bool {
	return t.Kind() == reflect.Array && t.Elem() == reflect.TypeFor[byte]()
}

// decodeByteArray reads a UUID or a hash as the driver and mongosh store one.
func decodeByteArray(value bson.RawValue, target reflect.Value) error {
	_, data := value.Binary()
	if len(data) != target.Len() {
		return mismatch(value, target)
	}
	copy(target.Bytes(), data)
	return nil
}

func encodeBytes(w *writer, v reflect.Value) (bson.Type, error) {
	if v.IsNil() {
		return bson.TypeNull, nil
	}
	w.buf = bsoncore.AppendBinary(w.buf, bson.TypeBinaryGeneric, v.Bytes())
	return bson.TypeBinary, nil
}

func decodeBytes(value bson.RawValue, target reflect.Value) error {
	_, data, ok := value.BinaryOK()
	if text, isText := value.StringValueOK(); isText { // as JSON writes bytes
		decoded, err := base64.StdEncoding.DecodeString(text)
		data, ok = decoded, err == nil
	}
	if !ok {
		return mismatch(value, target)
	}
	target.SetBytes(bytes.Clone(data))
	return nil
}

// dictionary converts the entries of one map type.
type dictionary struct {
	elem   *plan
	format func(key reflect.Value) (string, error)
	parse  func(name string, key reflect.Value) error
}

func (c compiler) dictionary(p *plan, t reflect.Type) error {
	d, err := c.entries(t)
	p.encode = func(w *writer, v reflect.Value) (bson.Type, error) {
		if v.IsNil() {
			return bson.TypeNull, nil
		}
		return w.nested(bson.TypeEmbeddedDocument, func() error { return d.write(w, v, nil) })
	}
	p.decode = func(value bson.RawValue, target reflect.Value) error {
		if value.Type != bson.TypeEmbeddedDocument {
			return mismatch(value, target)
		}
		target.Set(reflect.MakeMap(t))
		for name, member := range document.Members(value.Value) {
			if err := d.read(string(name), member, target); err != nil {
				return err
			}
		}
		return nil
	}
	return err
}

func (c compiler) entries(t reflect.Type) (d dictionary, err error) {
	switch key := reflect.Zero(t.Key()); {
	case key.Kind() == reflect.String:
		d.format = func(key reflect.Value) (string, error) { return key.String(), nil }
		d.parse = func(name string, key reflect.Value) error { key.SetString(name); return nil }
	case has[encoding.TextMarshaler](t.Key()) && has[encoding.TextUnmarshaler](t.Key()):
		d.format, d.parse = marshalText, unmarshalText
	case key.CanInt() || key.CanUint():
		d.format = func(key reflect.Value) (string, error) { return fmt.Sprintf("%d", key.Interface()), nil }
		d.parse = func(name string, key reflect.Value) error {
			var w writer
			kind := w.number(name)
			if key.CanInt() {
				return decodeInt(bson.RawValue{Type: kind, Value: w.buf}, key)
			}
			return decodeUint(bson.RawValue{Type: kind, Value: w.buf}, key)
		}
	default:
		return d, fmt.Errorf("a %s cannot name a BSON member; use strings, integers or text marshalers as keys", t.Key())
	}
	d.elem, err = c.compile(t.Elem())
	return d, err
}

// write sorts the entries, so that equal maps give equal bytes.
func (d dictionary) write(w *writer, v reflect.Value, reserved map[string]*field) error {
	type entry struct {
		name  string
		value reflect.Value
	}
	entries := make([]entry, 0, v.Len())
	for key, value := range v.Seq2() {
		name, err := d.format(key)
		if err != nil {
			return err
		}
		entries = append(entries, entry{name, value})
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.name, b.name) })
	for i, e := range entries {
		if reserved[e.name] != nil || i > 0 && entries[i-1].name == e.name {
			return at(e.name, errNameTaken)
		}
		if err := w.element(e.name, d.elem, e.value); err != nil {
			return err
		}
	}
	return nil
}

func (d dictionary) read(name string, value bson.RawValue, target reflect.Value) error {
	key, elem := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
	if err := cmp.Or(d.parse(name, key), d.elem.read(value, elem)); err != nil {
		return at(name, err)
	}
	target.SetMapIndex(key, elem)
	return nil
}
