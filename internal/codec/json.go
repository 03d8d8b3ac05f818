package codec

import (
	"bytes"
	"encoding/json"
	"errors"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/oncebox/oncebox/internal/document"
)

// numberText is the binary subtype that holds, as text, a number that no BSON type holds exactly.
const numberText = bson.TypeBinaryUserDefined

// TrimJSON drops the byte order mark that some editors and libraries put before JSON.
func TrimJSON(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

// FromJSON converts JSON to BSON, keeping the order of members and every digit.
// Unlike Extended JSON, it gives no meaning to names that start with $.
func FromJSON(text []byte) (bson.RawValue, error) {
	if !json.Valid(text) {
		return bson.RawValue{}, errors.New("not valid JSON")
	}
	var w writer
	kind, err := w.json(text)
	return bson.RawValue{Type: kind, Value: w.buf}, err
}

func (w *writer) json(text []byte) (bson.Type, error) {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	return w.jsonValue(tokens)
}

func (w *writer) jsonValue(tokens *json.Decoder) (bson.Type, error) {
	token, err := tokens.Token()
	switch token := token.(type) {
	case string:
		return w.text(token), nil
	case json.Number:
		return w.number(string(token)), nil
	case bool:
		w.buf = bsoncore.AppendBoolean(w.buf, token)
		return bson.TypeBoolean, nil
	case json.Delim:
		kind := bson.TypeArray
		if token == '{' {
			kind = bson.TypeEmbeddedDocument
		}
		return w.nested(kind, func() error { return w.jsonMembers(tokens, kind) })
	}
	return bson.TypeNull, err
}

func (w *writer) jsonMembers(tokens *json.Decoder, kind bson.Type) error {
	for i := 0; tokens.More(); i++ {
		name := strconv.Itoa(i)
		if kind == bson.TypeEmbeddedDocument {
			key, err := tokens.Token()
			if err != nil {
				return err
			}
			name, _ = key.(string)
		}
		if err := w.member(name, func() (bson.Type, error) { return w.jsonValue(tokens) }); err != nil {
			return err
		}
	}
	_, err := tokens.Token()
	return err
}

// number writes the plainest BSON number that has the value of text, and its trailing zeros.
func (w *writer) number(text string) bson.Type {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return w.whole(n, false)
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		if printed, _ := json.Marshal(f); string(printed) == text {
			w.buf = bsoncore.AppendDouble(w.buf, f)
			return bson.TypeDouble
		}
	}
	if d, err := bson.ParseDecimal128(text); err == nil && d.String() == text {
		high, low := d.GetBytes()
		w.buf = bsoncore.AppendDecimal128(w.buf, high, low)
		return bson.TypeDecimal128
	}
	w.buf = bsoncore.AppendBinary(w.buf, numberText, []byte(text))
	return bson.TypeBinary
}

// AppendJSON appends a value as plain JSON: dates as RFC 3339 text, UUIDs as text, other bytes as base64.
func AppendJSON(dst []byte, value bson.RawValue) ([]byte, error) {
	if value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeArray {
		plain, err := decodePlain(value)
		if err != nil {
			return nil, err
		}
		if id, isUUID := asText(value); isUUID && value.Type == bson.TypeBinary {
			plain = id
		}
		text, err := json.Marshal(plain)
		return append(dst, text...), err
	}
	brackets := "[]"
	if value.Type == bson.TypeEmbeddedDocument {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	empty := len(dst)
	for name, member := range document.Members(value.Value) {
		if len(dst) > empty {
			dst = append(dst, ',')
		}
		if value.Type == bson.TypeEmbeddedDocument {
			key, _ := json.Marshal(string(name))
			dst = append(append(dst, key...), ':')
		}
		var err error
		if dst, err = AppendJSON(dst, member); err != nil {
			return nil, at(string(name), err)
		}
	}
	return append(dst, brackets[1]), nil
}
