package codec

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"

	"github.com/google/uuid"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/oncebox/oncebox/internal/document"
)

// dateText is how JavaScript prints a date.
const dateText = "2006-01-02T15:04:05.000Z07:00"

func scalar(p *plan, t reflect.Type) error {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.Bool:
		p.encode, p.decode = encodeBool, decodeBool
	case t.Kind() == reflect.String:
		p.encode, p.decode = encodeString, decodeString
	case zero.CanInt():
		p.encode, p.decode = encodeInt, decodeInt
	case zero.CanUint():
		p.encode, p.decode = encodeUint, decodeUint
	case zero.CanFloat():
		p.encode, p.decode = encodeFloat, decodeFloat
	default:
		return fmt.Errorf("BSON has nothing for a %s; give it a marshaler or tag it `json:\"-\"`", t.Kind())
	}
	return nil
}

func encodeBool(w *writer, v reflect.Value) (bson.Type, error) {
	w.buf = bsoncore.AppendBoolean(w.buf, v.Bool())
	return bson.TypeBoolean, nil
}

func decodeBool(value bson.RawValue, target reflect.Value) error {
	b, ok := value.BooleanOK()
	if !ok {
		return mismatch(value, target)
	}
	target.SetBool(b)
	return nil
}

func (w *writer) text(s string) bson.Type {
	w.buf = bsoncore.AppendString(w.buf, s)
	return bson.TypeString
}

func encodeString(w *writer, v reflect.Value) (bson.Type, error) { return w.text(v.String()), nil }

// asText also reads a date, since a property of format date-time is stored as one.
func asText(value bson.RawValue) (string, bool) {
	switch value.Type {
	case bson.TypeDateTime:
		return value.Time().UTC().Format(dateText), true
	case bson.TypeObjectID:
		return value.ObjectID().Hex(), true
	case bson.TypeBinary:
		subtype, data := value.Binary()
		id, err := uuid.FromBytes(data)
		return id.String(), err == nil && subtype == bson.TypeBinaryUUID
	}
	return value.StringValueOK()
}

func decodeString(value bson.RawValue, target reflect.Value) error {
	s, ok := asText(value)
	if !ok {
		return mismatch(value, target)
	}
	target.SetString(s)
	return nil
}

func (w *writer) whole(n int64, wide bool) bson.Type {
	if small := int32(n); !wide && int64(small) == n {
		w.buf = bsoncore.AppendInt32(w.buf, small)
		return bson.TypeInt32
	}
	w.buf = bsoncore.AppendInt64(w.buf, n)
	return bson.TypeInt64
}

func encodeInt(w *writer, v reflect.Value) (bson.Type, error) {
	return w.whole(v.Int(), v.Kind() == reflect.Int64), nil
}

// asWhole also reads a date, since a property of format epoch-millis is stored as one.
func asWhole(value bson.RawValue) (int64, bool) {
	if value.Type == bson.TypeDateTime {
		return value.DateTime(), true
	}
	if subtype, text, ok := value.BinaryOK(); ok && subtype == numberText { // such as 1e2
		decimal, err := bson.ParseDecimal128(string(text))
		if err != nil {
			return 0, false
		}
		high, low := decimal.GetBytes()
		value = bson.RawValue{Type: bson.TypeDecimal128, Value: bsoncore.AppendDecimal128(nil, high, low)}
	}
	return document.Whole(value)
}

func decodeInt(value bson.RawValue, target reflect.Value) error {
	n, ok := asWhole(value)
	if !ok || target.OverflowInt(n) {
		return mismatch(value, target)
	}
	target.SetInt(n)
	return nil
}

func encodeUint(w *writer, v reflect.Value) (bson.Type, error) {
	if n := v.Uint(); n > math.MaxInt64 {
		return w.number(strconv.FormatUint(n, 10)), nil
	}
	return w.whole(int64(v.Uint()), v.Kind() == reflect.Uint64), nil
}

func decodeUint(value bson.RawValue, target reflect.Value) error {
	whole, ok := asWhole(value)
	n, ok := uint64(whole), ok && whole >= 0
	if value.Type == bson.TypeDecimal128 {
		if exact, finite := document.Decimal(value); finite && exact.IsInt() {
			n, ok = exact.Num().Uint64(), exact.Num().IsUint64()
		}
	}
	if !ok || target.OverflowUint(n) {
		return mismatch(value, target)
	}
	target.SetUint(n)
	return nil
}

func encodeFloat(w *writer, v reflect.Value) (bson.Type, error) {
	f := v.Float()
	if v.Kind() == reflect.Float32 {
		// Store the 0.1 that was meant, not 0.10000000149, where it reads back the same.
		if meant, _ := strconv.ParseFloat(strconv.FormatFloat(f, 'g', -1, 32), 64); float32(meant) == float32(f) {
			f = meant
		}
	}
	w.buf = bsoncore.AppendDouble(w.buf, f)
	return bson.TypeDouble, nil
}

func decodeFloat(value bson.RawValue, target reflect.Value) error {
	f, ok := value.DoubleOK()
	if value.Type == bson.TypeDecimal128 {
		// Good only if the float prints as the same number.
		if exact, finite := document.Decimal(value); finite {
			f, _ = exact.Float64()
			printed, valid := new(big.Rat).SetString(strconv.FormatFloat(f, 'g', -1, 64))
			ok = valid && printed.Cmp(exact) == 0
		}
	} else if n, whole := asWhole(value); whole && !ok {
		f = float64(n)
		ok = f < math.MaxInt64 && int64(f) == n
	}
	// The largest float32 prints as a slightly larger number.
	if !ok || target.OverflowFloat(f) && math.IsInf(float64(float32(f)), 0) {
		return mismatch(value, target)
	}
	target.SetFloat(f)
	return nil
}
