package document

import (
	"math"
	"math/big"
	"regexp"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// numberAs returns a number in another numeric type, if that type holds it
// exactly. The result is appended to buf. A double stands for the shortest
// decimal that reads back as it, as it does in JSON.
func numberAs(buf []byte, number bson.RawValue, kind bson.Type) (bson.RawValue, bool) {
	if number.Type == kind {
		return number, true
	}
	n, whole := Whole(number)
	switch {
	case kind == bson.TypeInt32:
		return bson.RawValue{Type: kind, Value: bsoncore.AppendInt32(buf, int32(n))}, whole && int64(int32(n)) == n
	case kind == bson.TypeInt64:
		return bson.RawValue{Type: kind, Value: bsoncore.AppendInt64(buf, n)}, whole
	case kind == bson.TypeDouble && whole:
		f := float64(n)
		return bson.RawValue{Type: kind, Value: bsoncore.AppendDouble(buf, f)}, f < math.MaxInt64 && int64(f) == n
	case kind == bson.TypeDouble:
		text := numberText(number)
		f, err := strconv.ParseFloat(text, 64)
		double := bson.RawValue{Type: kind, Value: bsoncore.AppendDouble(buf, f)}
		return double, err == nil && sameDecimal(numberText(double), text)
	}
	return parseDecimal(numberText(number))
}

func numberText(number bson.RawValue) string {
	switch number.Type {
	case bson.TypeDecimal128:
		return number.Decimal128().String()
	case bson.TypeDouble:
		f := number.Double()
		if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
			return strconv.FormatFloat(f, 'g', -1, 64)
		}
		return strconv.FormatFloat(f, 'f', -1, 64)
	}
	return strconv.FormatInt(number.AsInt64(), 10)
}

// The exponent is bounded because comparing exactly expands it in memory.
var decimalPattern = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,4})?$`)

// parseDecimal returns text as a Decimal128, if it is a number that one holds exactly.
func parseDecimal(text string) (bson.RawValue, bool) {
	if !decimalPattern.MatchString(text) {
		return bson.RawValue{}, false
	}
	decimal, err := bson.ParseDecimal128(text)
	high, low := decimal.GetBytes()
	return bson.RawValue{Type: bson.TypeDecimal128, Value: bsoncore.AppendDecimal128(nil, high, low)}, err == nil
}

func sameDecimal(a, b string) bool {
	x, xFinite := new(big.Rat).SetString(a)
	y, yFinite := new(big.Rat).SetString(b)
	return xFinite && yFinite && x.Cmp(y) == 0
}

// sameNumber reports whether a and b are numbers of equal value.
func sameNumber(a, b bson.RawValue) bool {
	if !a.IsNumber() || !b.IsNumber() {
		return false
	}
	x, xWhole := Whole(a)
	y, yWhole := Whole(b)
	if xWhole || yWhole {
		return xWhole == yWhole && x == y
	}
	return a.Equal(b) || sameDecimal(numberText(a), numberText(b))
}
