// Package identity spells identities as Toa does.
package identity

import (
	"encoding/hex"
	"strconv"
	"unicode/utf16"

	"github.com/google/uuid"
)

// namespace is Toa's, so both runtimes derive the same identities.
var namespace = uuid.MustParse("26bd9bc6-675c-4465-9b42-9e008b20befe")

// Derive hashes the parts, empty ones included.
func Derive(parts ...string) string {
	name := make([]byte, 0, 160)
	for _, part := range parts {
		units := 0 // JavaScript's string length
		for _, r := range part {
			units += utf16.RuneLen(r)
		}
		name = strconv.AppendInt(name, int64(units), 10)
		name = append(append(name, ':'), part...)
	}
	return Format(uuid.NewSHA1(namespace, name))
}

// Format returns 32 hex digits.
func Format(id uuid.UUID) string { return hex.EncodeToString(id[:]) }
