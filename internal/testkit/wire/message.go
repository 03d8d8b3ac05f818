package wire

import (
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/wiremessage"
)

const (
	headerBytes = 16

	// maxMessageBytes is MongoDB's own limit. A connection that claims more is closed.
	maxMessageBytes = 48_000_000
)

// A message is one whole message of MongoDB's wire protocol, header included.
type message []byte

func readMessage(r io.Reader) (message, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(header[:])
	if size < headerBytes || size > maxMessageBytes {
		return nil, fmt.Errorf("a message cannot have %d bytes", size)
	}
	m := make(message, size)
	copy(m, header[:])
	_, err := io.ReadFull(r, m[headerBytes:])
	return m, err
}

// body returns the command or reply document and the bytes after it, or nil for a compressed or damaged message.
func (m message) body() (document bsoncore.Document, after []byte) {
	_, _, _, opcode, rest, _ := wiremessage.ReadHeader(m)
	switch opcode {
	case wiremessage.OpMsg:
		rest = skip(rest, 4) // flags
		for len(rest) > 0 && wiremessage.SectionType(rest[0]) == wiremessage.DocumentSequence {
			size, _, ok := bsoncore.ReadLength(rest[1:])
			if !ok {
				return nil, nil
			}
			rest = skip(rest[1:], int(size))
		}
		rest = skip(rest, 1) // the section's kind
	case wiremessage.OpQuery: //nolint:staticcheck // Drivers still open each connection with one.
		_, rest, _ = bsoncore.ReadKey(skip(rest, 4)) // flags, collection
		rest = skip(rest, 8)                         // numbers to skip and to return
	case wiremessage.OpReply:
		rest = skip(rest, 20) // flags, cursor, position, count
	default:
		return nil, nil
	}
	document, after, ok := bsoncore.ReadDocument(rest)
	if !ok {
		return nil, nil
	}
	return document, after
}

func skip(b []byte, n int) []byte { return b[min(n, len(b)):] }

// command returns a request's name, or "" if it cannot be read.
func (m message) command() string {
	document, _ := m.body()
	first, err := document.IndexErr(0)
	if err != nil {
		return ""
	}
	if strings.EqualFold(first.Key(), "isMaster") {
		return "hello"
	}
	return first.Key()
}

// edited returns the message with its body changed by edit. Replies to a driver carry no checksum to mend.
func (m message) edited(edit func(bson.D) bson.D) (message, error) {
	old, after := m.body()
	var document bson.D
	if err := bson.Unmarshal(old, &document); err != nil {
		return nil, err
	}
	body, err := bson.Marshal(edit(document))
	if err != nil {
		return nil, err
	}
	before := m[:len(m)-len(after)-len(old)]
	result := slices.Concat(before, body, after)
	binary.LittleEndian.PutUint32(result, uint32(len(result)))
	return result, nil
}
