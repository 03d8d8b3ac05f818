package codec

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// arbitrary writes an interface by what it holds, and reads it back as plain
// maps, slices and scalars.
func (c compiler) arbitrary(p *plan, t reflect.Type) error {
	if t.NumMethod() > 0 && c.plans.Purpose == Storage {
		return fmt.Errorf("nothing says which %s to read back; use a concrete type", t)
	}
	p.encode = func(w *writer, v reflect.Value) (bson.Type, error) {
		if v.IsNil() {
			return bson.TypeNull, nil
		}
		held, err := c.plans.of(v.Elem().Type())
		if err != nil {
			return 0, err
		}
		return w.value(held, v.Elem())
	}
	p.decode = func(value bson.RawValue, target reflect.Value) error {
		plain, err := decodePlain(value)
		if err != nil || plain == nil {
			return err
		}
		if !reflect.TypeOf(plain).AssignableTo(t) {
			return mismatch(value, target)
		}
		target.Set(reflect.ValueOf(plain))
		return nil
	}
	return nil
}

// ordered writes the values of a bson.D as any others: the driver would empty some.
func (c compiler) ordered(p *plan) error {
	held, err := c.compile(reflect.TypeFor[any]())
	p.decode = decodeByDriver
	p.encode = func(w *writer, v reflect.Value) (bson.Type, error) {
		members, _ := reflect.TypeAssert[bson.D](v)
		if members == nil {
			return bson.TypeNull, nil
		}
		return w.nested(bson.TypeEmbeddedDocument, func() error {
			for i := range members {
				if err := w.element(members[i].Key, held, reflect.ValueOf(&members[i].Value).Elem()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return err
}

func decodePlain(value bson.RawValue) (plain any, err error) {
	switch value.Type {
	case bson.TypeNull, bson.TypeUndefined:
		return nil, nil
	case bson.TypeString:
		return value.StringValue(), nil
	case bson.TypeBoolean:
		return value.Boolean(), nil
	case bson.TypeInt32:
		return int(value.Int32()), nil
	case bson.TypeInt64:
		return value.Int64(), nil
	case bson.TypeDouble:
		return value.Double(), nil
	case bson.TypeDateTime:
		return value.Time().UTC(), nil
	case bson.TypeDecimal128:
		return json.Number(value.Decimal128().String()), nil
	case bson.TypeEmbeddedDocument:
		members := map[string]any{}
		for name, member := range document.Members(value.Value) {
			if members[string(name)], err = decodePlain(member); err != nil {
				return nil, err
			}
		}
		return members, nil
	case bson.TypeArray:
		elements := []any{}
		for _, element := range document.Members(value.Value) {
			if plain, err = decodePlain(element); err != nil {
				return nil, err
			}
			elements = append(elements, plain)
		}
		return elements, nil
	case bson.TypeBinary:
		switch subtype, data := value.Binary(); subtype {
		case bson.TypeBinaryGeneric:
			return bytes.Clone(data), nil
		case numberText:
			return json.Number(data), nil
		case timeText:
			if t, ok := exactTime(value); ok {
				return t, nil
			}
		}
	}
	err = bson.UnmarshalValue(value.Type, bytes.Clone(value.Value), &plain)
	return plain, err
}
