package store

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"math/big"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/oncebox/oncebox/internal/document"
)

// Namespace names a collection as MongoDB does: "database.collection".
type Namespace string

// NamespaceOf joins the two names.
func NamespaceOf(database, collection string) Namespace {
	return Namespace(database + "." + collection)
}

// Split returns the two names. That of a database has no dot.
func (n Namespace) Split() (database, collection string) {
	database, collection, _ = strings.Cut(string(n), ".")
	return database, collection
}

// Key names a document. Two keys are equal exactly when MongoDB takes them for
// the same document, so 7, int64(7) and 7.0 give one key. The zero Key names none.
type Key struct {
	Namespace Namespace
	// id is a BSON type and value, in the one form that all its equals share.
	id string
}

// ErrBadID means that no document can have the value as its _id.
var ErrBadID = errors.New("MongoDB does not store such an _id")

// The limits of an _id that a call names.
const (
	maxIDBytes = 16 << 10
	maxIDDepth = 100
)

// KeyOf returns the key of the document with an _id.
func KeyOf(namespace Namespace, id bson.RawValue) (Key, error) {
	if len(id.Value) > maxIDBytes || deeperThan(id, maxIDDepth) {
		return Key{}, fmt.Errorf("%w: the limits of an _id are %d bytes and %d levels", ErrTooLarge, maxIDBytes, maxIDDepth)
	}
	return keyOf(namespace, id)
}

func deeperThan(value bson.RawValue, levels int) bool {
	if value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeArray {
		return false
	}
	for _, member := range document.Members(value.Value) {
		if levels == 0 || deeperThan(member, levels-1) {
			return true
		}
	}
	return false
}

func keyOf(namespace Namespace, id bson.RawValue) (Key, error) {
	switch id.Type {
	case 0, bson.TypeArray, bson.TypeRegex, bson.TypeUndefined:
		return Key{}, fmt.Errorf("%w: it cannot be an array, a regular expression or undefined", ErrBadID)
	case bson.TypeEmbeddedDocument:
		if hasOperator(id.Value) {
			return Key{}, fmt.Errorf("%w: a field's name in it cannot start with $", ErrBadID)
		}
	}
	id = canonical(id)
	return Key{namespace, string([]byte{byte(id.Type)}) + string(id.Value)}, nil
}

// StoredKey is [KeyOf] for a document that has a valid _id.
func StoredKey(namespace Namespace, doc bson.Raw) Key {
	key, _ := keyOf(namespace, document.Get(doc, "_id"))
	return key
}

// StringKey is [KeyOf] for an _id that is a string.
func StringKey(namespace Namespace, id string) Key {
	var buffer [64]byte
	return Key{namespace, string(bsoncore.AppendString(append(buffer[:0], byte(bson.TypeString)), id))}
}

// ID returns a value that MongoDB takes for the document's _id.
func (k Key) ID() bson.RawValue {
	return bson.RawValue{Type: bson.Type(k.id[0]), Value: []byte(k.id[1:])}
}

// Size is about how many bytes the key takes in a command.
func (k Key) Size() int { return len(k.id) + 8 }

// In returns the key with the same _id in another collection.
func (k Key) In(namespace Namespace) Key { return Key{namespace, k.id} }

// Compare orders keys in the same way in every process.
func (k Key) Compare(other Key) int {
	if k.Namespace != other.Namespace {
		return cmp.Compare(k.Namespace, other.Namespace)
	}
	return strings.Compare(k.id, other.id)
}

// Hash is the same in every process and every release, since instances meet at the markers that it picks.
func (k Key) Hash() uint32 { return crc32.ChecksumIEEE([]byte(string(k.Namespace) + "\x00" + k.id)) }

// hasOperator reports whether a query would read the document as operators. A DBRef is the one exception.
func hasOperator(doc []byte) bool {
	reference := []string{"$ref", "$id", "$db"}
	if document.Get(doc, "$id").Type == 0 {
		reference = nil
	}
	i := 0
	for name := range document.Members(doc) {
		if len(name) > 0 && name[0] == '$' && (i >= len(reference) || string(name) != reference[i]) {
			return true
		}
		i++
	}
	return false
}

func canonical(value bson.RawValue) bson.RawValue {
	switch value.Type {
	case bson.TypeInt32, bson.TypeDouble, bson.TypeDecimal128:
		return canonicalNumber(value)
	case bson.TypeSymbol:
		value.Type = bson.TypeString
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		members := document.New(len(value.Value))
		for name, member := range document.Members(value.Value) {
			members.Copy(name, canonical(member))
		}
		value.Value = members.Done()
	}
	return value
}

// canonicalNumber returns the first of an int64, a double and a decimal that holds the number exactly.
func canonicalNumber(value bson.RawValue) bson.RawValue {
	if whole, ok := document.Whole(value); ok {
		return bson.RawValue{Type: bson.TypeInt64, Value: bsoncore.AppendInt64(nil, whole)}
	}
	float, isDouble := value.DoubleOK()
	if !isDouble {
		decimal := value.Decimal128()
		exact, finite := document.Decimal(value)
		if finite {
			if float, isDouble = exact.Float64(); !isDouble {
				return shortestDecimal(decimal)
			}
		} else if float = math.Inf(decimal.IsInf()); decimal.IsNaN() {
			float = math.NaN()
		}
	}
	if math.IsNaN(float) {
		float = math.NaN() // a NaN has many bit patterns
	}
	return bson.RawValue{Type: bson.TypeDouble, Value: bsoncore.AppendDouble(nil, float)}
}

// shortestDecimal drops trailing zeros, so that 0.10 and 0.1 are one key.
func shortestDecimal(decimal bson.Decimal128) bson.RawValue {
	digits, exponent, _ := decimal.BigInt() // it is finite
	for ten := big.NewInt(10); exponent < bson.MaxDecimal128Exp && new(big.Int).Rem(digits, ten).Sign() == 0; exponent++ {
		digits.Quo(digits, ten)
	}
	decimal, _ = bson.ParseDecimal128FromBigInt(digits, exponent)
	high, low := decimal.GetBytes()
	return bson.RawValue{Type: bson.TypeDecimal128, Value: bsoncore.AppendDecimal128(nil, high, low)}
}
