package schema

import (
	"encoding/base64"
	"encoding/json"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// unrepresentable stands for a value that JSON cannot show, and holds the rule
// that it breaks. The validator refuses it wherever a schema looks at it.
type unrepresentable string

const (
	notFinite   unrepresentable = "must be a finite number"
	notJSON     unrepresentable = "must be a well-formed value of a type that JSON can show"
	nestsTooFar unrepresentable = "nests too deeply"
)

// view returns a BSON value as the validator takes it. What none of the schemas
// can look at is left as nil, unless whole says that a comparison needs all of it.
func view(value bson.RawValue, schemas []*Schema, whole bool, depth int) any {
	if len(schemas) == 0 && !whole {
		return nil
	}
	switch value.Type {
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		return viewContainer(value, reach(schemas), whole, depth)
	case bson.TypeDecimal128:
		// A Go decimal type writes text, and Merge keeps it a Decimal128 where it was stored as one.
		if n, ok := value.Decimal128OK(); ok && slices.ContainsFunc(schemas, (*Schema).wantsText) {
			return n.String()
		}
	case bson.TypeDateTime:
		if millis, ok := value.DateTimeOK(); ok {
			if slices.ContainsFunc(reach(schemas), (*Schema).wantsMillis) {
				return millis
			}
			return time.UnixMilli(millis).UTC().Format(time.RFC3339Nano)
		}
	}
	return viewScalar(value)
}

func viewScalar(value bson.RawValue) any {
	if isNull(value) {
		return nil
	} else if text, ok := value.StringValueOK(); ok {
		return text
	} else if truth, ok := value.BooleanOK(); ok {
		return truth
	} else if n, ok := value.DoubleOK(); ok {
		if math.IsNaN(n) || math.IsInf(n, 0) {
			return notFinite
		}
		return n
	} else if n, ok := value.Decimal128OK(); ok {
		if n.IsNaN() || n.IsInf() != 0 {
			return notFinite
		}
		return json.Number(n.String())
	} else if n, ok := value.AsInt64OK(); ok {
		return n
	} else if subtype, data, ok := value.BinaryOK(); ok {
		if id, err := uuid.FromBytes(data); err == nil && subtype == bson.TypeBinaryUUID {
			return id.String()
		}
		return base64.StdEncoding.EncodeToString(data)
	} else if id, ok := value.ObjectIDOK(); ok {
		return id.Hex()
	}
	return notJSON
}

func viewContainer(value bson.RawValue, schemas []*Schema, whole bool, depth int) any {
	if depth > MaxDepth {
		return nestsTooFar
	}
	var searches []*Schema
	for _, s := range schemas {
		whole = whole || s.rules.Const != nil || s.rules.Enum != nil || s.rules.UniqueItems || s.rules.RecursiveRef != nil || s.rules.DynamicRef != nil
		searches = append(searches, s.searches...)
	}
	items, members := []any{}, map[string]any{}
	in := elementsOf(value)
	for in.next() {
		inner := view(in.value, appendInside(searches, schemas, value.Type, in.name, in.index), whole, depth+1)
		if value.Type == bson.TypeArray {
			items = append(items, inner)
		} else {
			members[string(in.name)] = inner
		}
	}
	switch {
	case in.malformed:
		return notJSON
	case value.Type == bson.TypeArray:
		return items
	}
	return members
}

// reach lists, once each, every schema that may apply to the value that schemas apply to.
func reach(schemas []*Schema) []*Schema {
	var reached []*Schema
	var visit func([]*Schema)
	visit = func(list []*Schema) {
		for _, s := range list {
			if !slices.Contains(reached, s) {
				reached = append(reached, s)
				visit(s.alongside())
			}
		}
	}
	visit(schemas)
	return reached
}

func (s *Schema) wantsMillis() bool {
	return s.format() == EpochMillis || s.types&numberType != 0 && s.types != anyType && s.format() != DateTime
}

func (s *Schema) wantsText() bool { return s.allowedTypes()&^nullType == stringType }

// isNull also holds for the zero RawValue, which is no value at all.
func isNull(value bson.RawValue) bool {
	return value.Type == bson.TypeNull || value.Type == bson.TypeUndefined || value.Type == 0
}

// elements steps through a document or an array without allocating.
type elements struct {
	rest      []byte
	malformed bool

	index int
	name  []byte
	value bson.RawValue
}

const lengthSize = 4

func elementsOf(container bson.RawValue) elements {
	length, _, ok := bsoncore.ReadLength(container.Value)
	if !ok || length <= lengthSize || int(length) > len(container.Value) {
		return elements{malformed: true}
	}
	return elements{rest: container.Value[lengthSize : length-1], index: -1}
}

func (e *elements) next() bool {
	if len(e.rest) == 0 {
		return false
	}
	element, rest, ok := bsoncore.ReadElement(e.rest)
	if !ok {
		e.malformed = true
		return false
	}
	e.rest, e.name = rest, element.KeyBytes()
	e.value = bson.RawValue{Type: bson.Type(element[0]), Value: element[len(e.name)+2:]}
	e.index++
	return true
}
