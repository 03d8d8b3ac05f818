// Package chain gives calls their identities. Two arrivals with one identity
// are one call, and the calls that a handler makes derive theirs from the call
// it is serving, so a rerun makes the same calls again.
package chain

import (
	"slices"

	"github.com/google/uuid"

	"github.com/oncebox/oncebox/internal/identity"
)

// ID is the identity of a call. The empty ID is unstamped.
type ID string

// New returns an identity that no other call has. Keep it for the retries.
func New() ID {
	// Time-ordered ids land together at the end of the inbox's index.
	return ID(identity.Format(uuid.Must(uuid.NewV7())))
}

// Of derives an identity from what names a call, such as a user and the key
// they sent. It is unstamped if any part is empty, so that a missing key is
// refused rather than shared by everyone who forgot theirs.
func Of(parts ...string) ID {
	if len(parts) == 0 || slices.Contains(parts, "") {
		return ""
	}
	return ID(identity.Derive(parts...))
}

// OfRequest derives the identity of an HTTP request as Toa's gateway does. The
// caller is empty on an anonymous route; the path is still percent-encoded and
// has no query string. It is unstamped if the key is empty.
func OfRequest(caller, key, method, path string) ID {
	if key == "" {
		return ""
	}
	return ID(identity.Derive(caller, key, method, path))
}
