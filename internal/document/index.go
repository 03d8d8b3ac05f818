package document

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// index finds members by name. Two versions of a document mostly have their
// members in the same order, so each search starts where the last one ended.
// When that keeps failing, the index builds a map, since scanning a wide
// document for each of its members would be quadratic.
type index struct {
	doc     []byte
	at      cursor
	skipped int
	wide    map[string]bson.RawValue
}

// maxSkipped is how many members an index passes over before it builds its map.
const maxSkipped = 512

const shortDocument = 512

func newIndex(doc []byte) index { return index{doc: doc, at: body(doc)} }

func (i *index) get(name []byte) bson.RawValue {
	if i.skipped > maxSkipped && i.wide == nil {
		i.wide = map[string]bson.RawValue{}
		for key, value := range Members(i.doc) {
			i.wide[string(key)] = value
		}
	}
	if i.wide != nil {
		return i.wide[string(name)]
	}
	if at, end := i.at, 1+len(name); len(at) > end && at[end] == 0 && bytes.Equal(at[1:end], name) {
		kind, data := bson.Type(at[0]), at[end+1:]
		if size := sizeOf(kind, data); 0 <= size && size <= len(data) {
			i.at = data[size:]
			return bson.RawValue{Type: kind, Value: data[:size]}
		}
	}
	// In a short document, searching the bytes rules a name out faster than reading the members does.
	if len(i.doc) <= shortDocument && !bytes.Contains(i.doc, name) {
		return bson.RawValue{}
	}
	// From the last match to the end, and then from the start to the last match.
	for lap, c, stop := 0, i.at, 0; lap < 2; lap, c, stop = lap+1, body(i.doc), len(i.at) {
		for ; len(c) > stop; i.skipped++ {
			key, value, ok := c.next()
			if !ok {
				break
			}
			if bytes.Equal(key, name) {
				i.at = i.doc[len(i.doc)-1-len(c) : len(i.doc)-1]
				return value
			}
		}
	}
	return bson.RawValue{}
}

// Only returns the members of doc that names has too.
func Only(doc, names []byte) bson.Raw {
	out, members := New(len(names)), newIndex(doc)
	for name := range Members(names) {
		if value := members.get(name); value.Type != 0 {
			out.Copy(name, value)
		}
	}
	return out.Done()
}

func count(doc []byte) (n int) {
	for range Members(doc) {
		n++
	}
	return n
}
