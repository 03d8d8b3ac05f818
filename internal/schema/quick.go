package schema

import (
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// Nearly every value is valid and nearly every schema is plain, so the common
// keywords are first tried on the BSON itself. This can only say yes: whatever it
// is unsure of goes to the validator, which alone refuses.

// exactFloat is the size up to which every whole number is a float64.
const exactFloat = 1 << 53

// quickRules holds the range of whole numbers that are surely within the bounds.
type quickRules struct{ least, most int64 }

func quickRulesOf(r *jsonschema.Schema) *quickRules {
	if r.DraftVersion != 2019 && r.Bool == nil ||
		r.RecursiveRef != nil || r.Const != nil || r.Not != nil || r.If != nil || r.AnyOf != nil || r.OneOf != nil ||
		r.PropertyNames != nil || r.MinProperties != nil || r.MaxProperties != nil || len(r.Required) > 64 ||
		r.Dependencies != nil || r.DependentRequired != nil || r.DependentSchemas != nil ||
		r.UnevaluatedProperties != nil || r.UnevaluatedItems != nil || r.UniqueItems || r.Contains != nil || r.MultipleOf != nil {
		return nil
	}
	quick := &quickRules{least: math.MinInt64, most: math.MaxInt64}
	for i, bound := range []*big.Rat{r.Minimum, r.ExclusiveMinimum, r.Maximum, r.ExclusiveMaximum} {
		if bound == nil {
			continue
		}
		floor := new(big.Int).Div(bound.Num(), bound.Denom())
		if floor.BitLen() > 62 {
			return nil
		}
		switch n, lower, exclusive := floor.Int64(), i < 2, i%2 == 1; {
		case lower && (exclusive || !bound.IsInt()):
			quick.least = max(quick.least, n+1)
		case lower:
			quick.least = max(quick.least, n)
		case exclusive && bound.IsInt():
			quick.most = min(quick.most, n-1)
		default:
			quick.most = min(quick.most, n)
		}
	}
	return quick
}

func (s *Schema) surelyAccepts(value bson.RawValue, partial bool, depth int) bool {
	switch {
	case s.rules.Bool != nil:
		return *s.rules.Bool
	case isNull(value):
		return s.acceptsNull
	case s.quick == nil:
		return false
	}
	for _, other := range s.all {
		if !other.surelyAccepts(value, partial, depth) {
			return false
		}
	}
	if value.Type == bson.TypeString {
		return s.types&stringType != 0 && s.surelyAcceptsString(value)
	}
	if s.rules.Enum != nil {
		return false
	}
	switch value.Type {
	case bson.TypeBoolean:
		_, ok := value.BooleanOK()
		return ok && s.types&booleanType != 0
	case bson.TypeInt32, bson.TypeInt64:
		n, ok := value.AsInt64OK()
		return ok && s.acceptsInteger(n)
	case bson.TypeDouble:
		n, ok := value.DoubleOK()
		if !ok || math.IsNaN(n) || math.Abs(n) >= exactFloat {
			return false
		}
		below, above := int64(math.Floor(n)), int64(math.Ceil(n))
		return s.acceptsInteger(below) && (below == above || s.types&fractionType != 0 && s.format() != EpochMillis && s.acceptsInteger(above))
	case bson.TypeDateTime:
		millis, ok := value.DateTimeOK()
		return ok && s.surelyAcceptsDate(millis)
	case bson.TypeEmbeddedDocument:
		return s.types&objectType != 0 && s.surelyAcceptsInside(value, partial, depth)
	case bson.TypeArray:
		return s.types&arrayType != 0 && s.surelyAcceptsInside(value, partial, depth)
	}
	return false
}

func (s *Schema) acceptsInteger(n int64) bool {
	return s.types&integerType != 0 && s.quick.least <= n && n <= s.quick.most
}

func (s *Schema) surelyAcceptsDate(millis int64) bool {
	const year1, year10000 = -62135596800000, 253402300800000
	if s.wantsMillis() {
		return s.acceptsInteger(millis)
	}
	r := s.rules
	return s.types&stringType != 0 && s.format() == DateTime && year1 <= millis && millis < year10000 &&
		r.Pattern == nil && r.MinLength == nil && r.MaxLength == nil
}

func (s *Schema) surelyAcceptsString(value bson.RawValue) bool {
	size := len(value.Value) - lengthSize
	if size < 1 || int(binary.LittleEndian.Uint32(value.Value)) != size {
		return false
	}
	r, text := s.rules, value.Value[lengthSize:len(value.Value)-1]
	if (r.MinLength != nil || r.MaxLength != nil) && !between(r.MinLength, utf8.RuneCount(text), r.MaxLength) {
		return false
	}
	if r.Enum != nil && !slices.ContainsFunc(r.Enum.Values, func(allowed any) bool {
		word, ok := allowed.(string)
		return ok && word == string(text)
	}) {
		return false
	}
	return (r.Pattern == nil || r.Pattern.MatchString(string(text))) && (r.Format == nil || r.Format.Validate(string(text)) == nil)
}

func (s *Schema) surelyAcceptsInside(value bson.RawValue, partial bool, depth int) bool {
	if depth > MaxDepth {
		return false
	}
	var present uint64
	var buffer [4]*Schema
	in := elementsOf(value)
	for in.next() {
		for _, inner := range appendInside(buffer[:0], s.parts[:1], value.Type, in.name, in.index) {
			if !inner.surelyAccepts(in.value, false, depth+1) {
				return false
			}
		}
		if i := s.requiredIndex(in.name); i >= 0 {
			present |= 1 << i
		}
	}
	if value.Type == bson.TypeArray {
		return !in.malformed && between(s.rules.MinItems, in.index+1, s.rules.MaxItems)
	}
	return !in.malformed && (partial || present == 1<<len(s.rules.Required)-1)
}

func between(least *int, n int, most *int) bool {
	return (least == nil || *least <= n) && (most == nil || n <= *most)
}
