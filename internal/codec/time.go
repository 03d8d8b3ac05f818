package codec

import (
	"reflect"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// timeText is the binary subtype that holds, as RFC 3339 text, a time of an input that a BSON date would change.
const timeText = numberText + 1

func encodeTime(w *writer, v reflect.Value) (bson.Type, error) {
	t, _ := reflect.TypeAssert[time.Time](v)
	if _, offset := t.Zone(); w.exactTimes && (offset != 0 || t.Nanosecond()%int(time.Millisecond) != 0) {
		// RFC 3339 has no seconds in an offset, and no year past 9999.
		if text, err := t.MarshalText(); err == nil && offset%60 == 0 {
			w.buf = bsoncore.AppendBinary(w.buf, timeText, text)
			return bson.TypeBinary, nil
		}
	}
	w.buf = bsoncore.AppendDateTime(w.buf, t.UnixMilli())
	return bson.TypeDateTime, nil
}

func exactTime(value bson.RawValue) (t time.Time, ok bool) {
	if subtype, text, _ := value.BinaryOK(); subtype == timeText {
		ok = t.UnmarshalText(text) == nil
	}
	return t, ok
}

func decodeTime(value bson.RawValue, target reflect.Value) error {
	t, ok := AsTime(value)
	if !ok {
		t, ok = exactTime(value)
	}
	if !ok {
		return mismatch(value, target)
	}
	target.Set(reflect.ValueOf(t))
	return nil
}

// decodeInputTime keeps the offset that the caller wrote, as encoding/json does.
func decodeInputTime(value bson.RawValue, target reflect.Value) error {
	text, isText := value.StringValueOK()
	if t, err := time.Parse(time.RFC3339Nano, text); isText && err == nil {
		target.Set(reflect.ValueOf(t))
		return nil
	}
	return decodeTime(value, target)
}

// AsTime reads a date, epoch milliseconds or RFC 3339 text.
func AsTime(value bson.RawValue) (time.Time, bool) {
	if text, ok := value.StringValueOK(); ok {
		t, err := time.Parse(time.RFC3339Nano, text)
		return t.UTC(), err == nil
	}
	millis, ok := asWhole(value)
	return time.UnixMilli(millis).UTC(), ok
}
