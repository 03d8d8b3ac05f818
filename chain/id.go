// Package chain gives calls their identities. Two arrivals with one identity
// are one call, and the calls that a handler makes derive theirs from the call
// it is serving, so a rerun makes the same calls again.
package chain

import (
	"encoding/hex"
	"slices"
	"strconv"
	"unicode/utf16"

	"github.com/google/uuid"
)

// ID is the identity of a call. The empty ID is unstamped.
type ID string

// namespace is Toa's, so both runtimes derive the same identities.
var namespace = uuid.MustParse("26bd9bc6-675c-4465-9b42-9e008b20befe")

// New returns an identity that no other call has. Keep it for the retries.
func New() ID {
	// Time-ordered ids land together at the end of the inbox's index.
	return format(uuid.Must(uuid.NewV7()))
}

// Of derives an identity from what names a call, such as a user and the key
// they sent. It is unstamped if any part is empty, so that a missing key is
// refused rather than shared by everyone who forgot theirs.
func Of(parts ...string) ID {
	if len(parts) == 0 || slices.Contains(parts, "") {
		return ""
	}
	return derive(parts...)
}

// OfRequest derives the identity of an HTTP request as Toa's gateway does. The
// caller is empty on an anonymous route; the path is still percent-encoded and
// has no query string. It is unstamped if the key is empty.
func OfRequest(caller, key, method, path string) ID {
	if key == "" {
		return ""
	}
	return derive(caller, key, method, path)
}

func derive(parts ...string) ID {
	name := make([]byte, 0, 160)
	for _, part := range parts {
		units := 0 // JavaScript's string length
		for _, r := range part {
			units += utf16.RuneLen(r)
		}
		name = strconv.AppendInt(name, int64(units), 10)
		name = append(append(name, ':'), part...)
	}
	return format(uuid.NewSHA1(namespace, name))
}

func format(id uuid.UUID) ID { return ID(hex.EncodeToString(id[:])) }
