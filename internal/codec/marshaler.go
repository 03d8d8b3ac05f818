package codec

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// marshaled sets up a type that says itself how it is written, and reports whether t is one.
func (c compiler) marshaled(p *plan, t reflect.Type) (bool, error) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		p.encode, p.decode = encodeTime, decodeTime
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface:
		return false, nil
	case t == reflect.TypeFor[json.Number]():
		p.encode, p.decode = encodeNumber, decodeJSON
	case c.plans.Purpose == Inspection && has[json.Marshaler](t):
		p.encode, p.decode = encodeJSON, decodeJSON
	case t == reflect.TypeFor[bson.D]():
		return true, c.ordered(p)
	case t == reflect.TypeFor[bson.Decimal128]():
		p.encode, p.decode = encodeByDriver, decodeDecimal
	case t.PkgPath() == reflect.TypeFor[bson.D]().PkgPath() && t != reflect.TypeFor[bson.M]() && t != reflect.TypeFor[bson.A](),
		has[bson.ValueMarshaler](t) && has[bson.ValueUnmarshaler](t),
		has[bson.Marshaler](t) && has[bson.Unmarshaler](t):
		p.encode, p.decode = encodeByDriver, decodeByDriver
	case has[json.Marshaler](t) && has[json.Unmarshaler](t):
		p.encode, p.decode = encodeJSON, decodeJSON
	case has[encoding.TextMarshaler](t) && (has[encoding.TextUnmarshaler](t) || c.plans.Purpose == Inspection):
		p.encode, p.decode = encodeText, decodeText
	case marshals(t) && c.plans.Purpose == Storage:
		return false, fmt.Errorf("%s has a marshaler but not the matching unmarshaler, so it could not be read back", t)
	default:
		return false, nil
	}
	return true, nil
}

// parsed gives an input the reading that JSON would give it, whatever writes it.
func parsed(p *plan, t reflect.Type) {
	switch {
	case t == reflect.TypeFor[time.Time]():
		p.decode = decodeInputTime
	case t.Kind() == reflect.Pointer || t.Kind() == reflect.Interface:
	case has[json.Unmarshaler](t):
		p.decode = decodeJSON
	case has[encoding.TextUnmarshaler](t):
		p.decode = decodeText
	case t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64:
		p.decode = decodeJSON // which takes the nearest float, however the number is spelt
	}
}

func marshals(t reflect.Type) bool {
	return has[bson.ValueMarshaler](t) || has[bson.Marshaler](t) || has[json.Marshaler](t) || has[encoding.TextMarshaler](t)
}

// address gives a value its pointer methods, also where it sits in a map or an interface.
func address(v reflect.Value) any {
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	copied := reflect.New(v.Type())
	copied.Elem().Set(v)
	return copied.Interface()
}

func encodeByDriver(w *writer, v reflect.Value) (bson.Type, error) {
	if v.Kind() == reflect.Slice && v.IsNil() {
		return bson.TypeNull, nil
	}
	kind, data, err := bson.MarshalValue(address(v))
	if err == nil {
		err = bson.RawValue{Type: kind, Value: data}.Validate()
	}
	w.buf = append(w.buf, data...)
	return kind, err
}

func decodeByDriver(value bson.RawValue, target reflect.Value) error {
	target.SetZero()
	return bson.UnmarshalValue(value.Type, bytes.Clone(value.Value), address(target))
}

// decodeDecimal also reads the plain numbers that Node, mongosh and a manifest's blank hold.
func decodeDecimal(value bson.RawValue, target reflect.Value) error {
	if !value.IsNumber() || value.Type == bson.TypeDecimal128 {
		return decodeByDriver(value, target)
	}
	text, err := AppendJSON(nil, value)
	if err != nil {
		return mismatch(value, target)
	}
	decimal, err := bson.ParseDecimal128(string(text))
	target.Set(reflect.ValueOf(decimal))
	return err
}

func encodeJSON(w *writer, v reflect.Value) (bson.Type, error) {
	text, err := json.Marshal(address(v))
	if err != nil {
		return 0, err
	}
	return w.json(text)
}

func encodeNumber(w *writer, v reflect.Value) (bson.Type, error) {
	if w.decimals == nil && w.stored != nil {
		w.decimals = map[string]bson.RawValue{}
		w.noteDecimals(w.stored)
	}
	if decimal, stored := w.decimals[v.String()]; stored {
		w.buf = append(w.buf, decimal.Value...)
		return decimal.Type, nil
	}
	return encodeJSON(w, v)
}

func (w *writer) noteDecimals(doc []byte) {
	for _, value := range document.Members(doc) {
		switch value.Type {
		case bson.TypeDecimal128:
			w.decimals[value.Decimal128().String()] = value
		case bson.TypeEmbeddedDocument, bson.TypeArray:
			w.noteDecimals(value.Value)
		}
	}
}

func decodeJSON(value bson.RawValue, target reflect.Value) error {
	text, err := AppendJSON(nil, value)
	if err != nil {
		return err
	}
	target.SetZero()
	return json.Unmarshal(text, address(target))
}

func marshalText(v reflect.Value) (string, error) {
	text, err := address(v).(encoding.TextMarshaler).MarshalText()
	return string(text), err
}

func unmarshalText(text string, target reflect.Value) error {
	target.SetZero()
	unmarshaler, ok := address(target).(encoding.TextUnmarshaler)
	if !ok {
		return fmt.Errorf("%s has no UnmarshalText", target.Type())
	}
	return unmarshaler.UnmarshalText([]byte(text))
}

func encodeText(w *writer, v reflect.Value) (bson.Type, error) {
	text, err := marshalText(v)
	return w.text(text), err
}

func decodeText(value bson.RawValue, target reflect.Value) error {
	if _, _, binary := value.BinaryOK(); binary && isByteArray(target.Type()) {
		return decodeByteArray(value, target)
	}
	text, ok := asText(value)
	if !ok {
		return mismatch(value, target)
	}
	return unmarshalText(text, target)
}
