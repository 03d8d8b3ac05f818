package document

import (
	"encoding/base64"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Unstorable is the error for a value that MongoDB can never hold, whatever the state of its document.
type Unstorable string

func (u Unstorable) Error() string { return string(u) }

const errTooPrecise = Unstorable("it is stored as a number, and no BSON number holds the new value exactly; round it to 34 digits")

// conform returns value in the BSON type of the stored value, if it fits that
// type exactly, and otherwise as it is. A number is appended to buf.
//
// A conversion is used only if it also turns what the Go type made of the
// stored value back into that value. So a type that reads cents and writes
// euros is left to write what it writes.
func (s source) conform(buf []byte, value bson.RawValue) (bson.RawValue, error) {
	switch {
	case Absent(s.stored) || Absent(value) || s.stored.Type == value.Type && value.Type != bson.TypeBinary:
		return value, nil
	case s.stored.Type == value.Type && (subtypeOf(value) != bson.TypeBinaryGeneric || s.before.Equal(s.stored) && subtypeOf(s.stored) != bson.TypeBinaryUUID):
		return value, nil // the handler can see subtypes, and has chosen this one
	case s.stored.IsNumber() && value.IsNumber():
		if number, fits := numberAs(buf, value, s.stored.Type); fits && (s.before.Type == 0 || sameNumber(s.before, s.stored)) {
			return number, nil
		}
		return value, nil
	}
	// Only a Go interface can be given another type than it was read as. That may be
	// meant, so it is undone only for values that JSON has no other way to write.
	retyped := s.before.Type != 0 && s.before.Type != value.Type && (!s.before.IsNumber() || !value.IsNumber())
	for _, c := range conversions() {
		if retyped && !c.textual || !retyped && s.before.Type != 0 && !equivalent(c.convert(s.before, s.stored), s.stored) {
			continue
		}
		if converted := c.convert(value, s.stored); converted.Type != 0 {
			return converted, nil
		}
		if text, _ := value.StringValueOK(); !retyped && s.stored.IsNumber() && decimalPattern.MatchString(text) && toNumber(value, s.stored).Type == 0 {
			return value, errTooPrecise
		}
	}
	return value, nil
}

func equivalent(a, b bson.RawValue) bool {
	x, xIsTime := timeIn(a)
	y, yIsTime := timeIn(b)
	return a.Equal(b) || sameNumber(a, b) || xIsTime && yIsTime && x.UnixMilli() == y.UnixMilli()
}

// conversion undoes one of the ways in which a decoder reads a BSON type into another.
type conversion struct {
	// convert returns value in the type of like, or the zero value if it does not apply or fit.
	convert func(value, like bson.RawValue) bson.RawValue
	// textual is set between a value and its usual spelling in JSON.
	textual bool
}

func conversions() [7]conversion {
	return [...]conversion{{fromSpelling, true}, {toSpelling, true}, {toNumber, false}, {fromNumber, false}, {toBinary, false}, {toBase64, false}, {toString, false}}
}

func fromSpelling(value, like bson.RawValue) (none bson.RawValue) {
	text, _ := value.StringValueOK()
	if id, err := bson.ObjectIDFromHex(text); like.Type == bson.TypeObjectID && err == nil && id.Hex() == text {
		return bson.RawValue{Type: like.Type, Value: id[:]}
	}
	if at, ok := timeIn(value); like.Type == bson.TypeDateTime && ok {
		return bson.RawValue{Type: like.Type, Value: bsoncore.AppendDateTime(nil, at.UnixMilli())}
	}
	if subtype, data, _ := like.BinaryOK(); len(data) == len(uuid.Nil) {
		if id, err := uuid.Parse(text); err == nil && id.String() == text {
			return binaryValue(subtype, id[:])
		}
	}
	return none
}

func toSpelling(value, like bson.RawValue) (none bson.RawValue) {
	text, _ := like.StringValueOK()
	if _, err := bson.ObjectIDFromHex(text); value.Type == bson.TypeObjectID && err == nil {
		return stringValue(value.ObjectID().Hex())
	}
	at, isTime := timeIn(like)
	if value.Type != bson.TypeDateTime || !isTime {
		return none
	}
	// Programs compare such text as text, so it keeps its offset and its number of digits.
	_, offset := at.Zone()
	_, fraction, _ := strings.Cut(text, ".")
	digits := len(fraction) - len(strings.TrimLeft(fraction, "0123456789"))
	if value.DateTime()%1000 != 0 {
		digits = max(digits, 3)
	}
	layout := strings.TrimSuffix("2006-01-02T15:04:05."+strings.Repeat("0", min(digits, 9)), ".") + "Z07:00"
	spelt := stringValue(value.Time().In(time.FixedZone("", offset)).Format(layout))
	if _, fits := timeIn(spelt); !fits {
		return none
	}
	return spelt
}

// toNumber prefers a Decimal128 to a string where the stored type is too narrow, so that the field stays a number.
func toNumber(value, like bson.RawValue) (number bson.RawValue) {
	switch {
	case !like.IsNumber():
		return number
	case value.Type == bson.TypeDateTime:
		number = bson.RawValue{Type: bson.TypeInt64, Value: value.Value}
	case value.Type == bson.TypeBoolean:
		number = bson.RawValue{Type: bson.TypeInt32, Value: []byte{value.Value[0], 0, 0, 0}}
	default:
		text, _ := value.StringValueOK()
		var ok bool
		if number, ok = parseDecimal(text); !ok {
			return bson.RawValue{}
		}
	}
	if exact, fits := numberAs(nil, number, like.Type); fits {
		return exact
	}
	return number
}

func fromNumber(value, like bson.RawValue) (none bson.RawValue) {
	switch n, whole := Whole(value); {
	case like.Type == bson.TypeDateTime && whole:
		return bson.RawValue{Type: like.Type, Value: bsoncore.AppendDateTime(nil, n)}
	case like.Type == bson.TypeBoolean && whole && (n == 0 || n == 1):
		return bson.RawValue{Type: like.Type, Value: []byte{byte(n)}}
	case like.Type == bson.TypeString && value.IsNumber():
		return stringValue(numberText(value))
	}
	return none
}

func toBinary(value, like bson.RawValue) (none bson.RawValue) {
	subtype, _, applies := like.BinaryOK()
	_, data, _ := value.BinaryOK()
	switch value.Type {
	case bson.TypeBinary:
	case bson.TypeString:
		data, applies = []byte(value.StringValue()), applies && subtype == bson.TypeBinaryGeneric
	case bson.TypeArray: // a Go array of bytes
		for _, element := range Members(value.Value) {
			n, whole := Whole(element)
			data, applies = append(data, byte(n)), applies && whole && int64(byte(n)) == n
		}
	default:
		return none
	}
	if isUUID := subtype == bson.TypeBinaryUUID || subtype == bson.TypeBinaryUUIDOld; !applies || isUUID && len(data) != len(uuid.Nil) {
		return none
	}
	return binaryValue(subtype, data)
}

func toBase64(value, like bson.RawValue) (none bson.RawValue) {
	if _, data, ok := value.BinaryOK(); ok && like.Type == bson.TypeString {
		return stringValue(base64.StdEncoding.EncodeToString(data))
	}
	return none
}

func toString(value, like bson.RawValue) (none bson.RawValue) {
	if _, data, ok := value.BinaryOK(); ok && like.Type == bson.TypeString && utf8.Valid(data) {
		return stringValue(string(data))
	}
	if value.Type == bson.TypeString && like.Type == bson.TypeSymbol {
		return bson.RawValue{Type: like.Type, Value: value.Value}
	}
	return none
}

func timeIn(value bson.RawValue) (time.Time, bool) {
	text, ok := value.StringValueOK()
	if !ok {
		return time.Time{}, false
	}
	at, err := time.Parse(time.RFC3339Nano, text)
	return at, err == nil
}

func stringValue(text string) bson.RawValue {
	return bson.RawValue{Type: bson.TypeString, Value: bsoncore.AppendString(nil, text)}
}

func subtypeOf(binary bson.RawValue) byte { return binary.Value[4] }

func binaryValue(subtype byte, data []byte) bson.RawValue {
	return bson.RawValue{Type: bson.TypeBinary, Value: bsoncore.AppendBinary(nil, subtype, data)}
}
