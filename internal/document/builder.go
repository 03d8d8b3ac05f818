package document

import (
	"encoding/binary"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Builder writes a document into one buffer, nested documents included. Names
// must not contain NUL.
type Builder struct {
	buf  []byte
	open []int // where the unfinished nested documents start
}

// New starts a document of about size bytes.
func New(size int) *Builder {
	return &Builder{buf: make([]byte, 4, max(size, 16))}
}

// Done ends the document.
func (b *Builder) Done() bson.Raw {
	b.end(0)
	return b.buf
}

// Len is the size so far.
func (b *Builder) Len() int { return len(b.buf) }

// Copy appends a member of another document.
func (b *Builder) Copy(name []byte, value bson.RawValue) *Builder {
	b.buf = append(append(append(append(b.buf, byte(value.Type)), name...), 0), value.Value...)
	return b
}

// Value appends an encoded value.
func (b *Builder) Value(name string, value bson.RawValue) *Builder {
	b.buf = append(b.header(value.Type, name), value.Value...)
	return b
}

// Document appends a finished document.
func (b *Builder) Document(name string, doc []byte) *Builder { return b.Value(name, Value(doc)) }

// String appends a string.
func (b *Builder) String(name, value string) *Builder {
	b.buf = bsoncore.AppendStringElement(b.buf, name, value)
	return b
}

// Strings appends an array of strings.
func (b *Builder) Strings(name string, values []string) *Builder {
	b.OpenArray(name)
	for i, value := range values {
		b.String(strconv.Itoa(i), value)
	}
	return b.Close()
}

// Int appends a number in 32 bits if it fits, as Node would.
func (b *Builder) Int(name string, value int64) *Builder {
	if small := int32(value); int64(small) == value {
		b.buf = bsoncore.AppendInt32Element(b.buf, name, small)
	} else {
		b.buf = bsoncore.AppendInt64Element(b.buf, name, value)
	}
	return b
}

// Bool appends a boolean.
func (b *Builder) Bool(name string, value bool) *Builder {
	b.buf = bsoncore.AppendBooleanElement(b.buf, name, value)
	return b
}

// Time appends a date.
func (b *Builder) Time(name string, value time.Time) *Builder {
	b.buf = bsoncore.AppendDateTimeElement(b.buf, name, value.UnixMilli())
	return b
}

// Null appends null.
func (b *Builder) Null(name string) *Builder {
	b.buf = b.header(bson.TypeNull, name)
	return b
}

// Open starts a nested document, which Close ends.
func (b *Builder) Open(name string) *Builder { return b.nest(bson.TypeEmbeddedDocument, name) }

// OpenArray starts an array, which Close ends.
func (b *Builder) OpenArray(name string) *Builder { return b.nest(bson.TypeArray, name) }

// Close ends the innermost nested document or array.
func (b *Builder) Close() *Builder {
	last := len(b.open) - 1
	b.end(b.open[last])
	b.open = b.open[:last]
	return b
}

func (b *Builder) header(kind bson.Type, name string) []byte {
	return bsoncore.AppendHeader(b.buf, bsoncore.Type(kind), name)
}

func (b *Builder) nest(kind bson.Type, name string) *Builder {
	b.buf = append(b.header(kind, name), 0, 0, 0, 0)
	b.open = append(b.open, len(b.buf)-4)
	return b
}

func (b *Builder) end(start int) {
	b.buf = append(b.buf, 0)
	binary.LittleEndian.PutUint32(b.buf[start:], uint32(len(b.buf)-start))
}
