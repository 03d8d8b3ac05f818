// Package record is the one place that knows the inbox's collection and format.
package record

import (
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
)

// Suffix turns the name of an entity collection into that of its inbox.
const Suffix = "_inbox"

// MaxKey bounds, in bytes, an identity, an entry's id and an operation's name.
const MaxKey = 1024

// Errors that reach users are documented where the public packages export them.
var (
	ErrUnstamped      = errors.New("the call has no identity, and a `once` operation does not run without one")
	ErrIdentityReused = errors.New("the identity belongs to another call")
	ErrInputChanged   = errors.New("the identity was first used with another input")
	ErrDamaged        = errors.New("the call's record cannot be read, and the call will not run again")
	ErrInvalid        = errors.New("invalid request")
)

// Identity is what a record says about the call that made it.
type Identity struct {
	ID string
	// Operation is empty in a record that Toa wrote.
	Operation string
	// Entry is the one requested, so it is empty for a call that creates.
	Entry string
	// Digest, if set, stands for the input.
	Digest string
}

// Record is a document of the inbox.
type Record struct {
	Identity
	// Output is null when the reply had none.
	Output      bson.RawValue
	At, Expires time.Time
}

// CheckKey refuses text that is unfit to be an _id.
func CheckKey(what, key string) error {
	if len(key) > MaxKey {
		return Invalid(fmt.Errorf("%s takes %d bytes, and the limit is %d", what, len(key), MaxKey))
	}
	if !utf8.ValidString(key) {
		return Invalid(fmt.Errorf("%s is not valid UTF-8", what))
	}
	return nil
}

// Check refuses a call that could not be recorded.
func (c Identity) Check() error {
	if c.ID == "" {
		return fmt.Errorf("%s: %w", c.Operation, ErrUnstamped)
	}
	return CheckKey("the identity", c.ID)
}

// Document makes the record of a call.
func (c Identity) Document(output bson.RawValue, at time.Time, retention time.Duration) bson.Raw {
	doc := document.New(len(output.Value)+200).String("_id", c.ID).Open("reply")
	if !document.Absent(output) {
		doc.Value("output", output)
	}
	doc.Close().Time("at", at).Time("expires", at.Add(retention)).String("operation", c.Operation)
	if c.Entry != "" {
		doc.String("entry", c.Entry)
	}
	if c.Digest != "" {
		doc.String("digest", c.Digest)
	}
	return doc.Done()
}

// Parse reads a valid BSON document as a record. With [ErrDamaged] it still returns what it could read.
func Parse(doc bson.Raw) (Record, error) {
	r := Record{Output: bson.RawValue{Type: bson.TypeNull}}
	var damage string
	replied := false
	for name, value := range document.Members(doc) {
		fits := true
		switch string(name) {
		case "_id":
			r.ID, fits = value.StringValueOK()
		case "operation":
			r.Operation, fits = value.StringValueOK()
		case "entry":
			r.Entry, fits = value.StringValueOK()
		case "digest":
			r.Digest, fits = value.StringValueOK()
		case "at":
			r.At, _ = value.TimeOK()
		case "expires":
			r.Expires, _ = value.TimeOK()
		case "reply":
			replied = true
			if fits = value.Type == bson.TypeEmbeddedDocument; fits && len(value.Value) > emptyDocument {
				// A reply with other members and no output is not one that changed state.
				r.Output = document.Get(value.Value, "output")
				fits = r.Output.Type != 0
			}
		}
		if !fits {
			damage = fmt.Sprintf("its %s is malformed", name)
		}
	}
	if !replied {
		damage = "it has no reply"
	}
	if damage != "" {
		return r, fmt.Errorf("%w: record %q: %s", ErrDamaged, r.ID, damage)
	}
	return r, nil
}

const emptyDocument = 5

// Replay returns the reply in doc, if doc is the record of this very call.
func Replay[Out any](c Identity, doc bson.Raw, replies codec.Codec[Out]) (out Out, err error) {
	r, err := Parse(doc)
	switch {
	case err != nil:
	case r.Operation != "" && r.Operation != c.Operation:
		err = fmt.Errorf("%w: %q was used for operation %q, not %q", ErrIdentityReused, c.ID, r.Operation, c.Operation)
	case (r.Operation != "" || r.Entry != "") && r.Entry != c.Entry:
		err = fmt.Errorf("%w: %q was used for another entry of %q", ErrIdentityReused, c.ID, c.Operation)
	case r.Digest != "" && c.Digest != "" && r.Digest != c.Digest:
		err = fmt.Errorf("%w: %q", ErrInputChanged, c.ID)
	default:
		decode := replies.Decode
		if r.Operation == "" {
			decode = replies.DecodeForeign
		}
		if err = decode(r.Output, &out); err != nil {
			var zero Out
			return zero, fmt.Errorf("%w: record %q: %w", ErrDamaged, c.ID, err)
		}
	}
	return out, err
}

// Store encodes a reply and reads it back. The first caller gets the value that
// was read back, so it equals every replay, and a reply that could not be
// replayed fails before anything is written.
func Store[Out any](out Out, replies codec.Codec[Out], rewrite codec.Rewrite) (stored bson.RawValue, replayed Out, err error) {
	if _, none := any(&out).(*struct{}); none {
		return bson.RawValue{Type: bson.TypeNull}, out, nil
	}
	if stored, err = replies.EncodeWith(&out, codec.KeepEmpty, rewrite); err == nil {
		err = replies.Decode(stored, &replayed)
	}
	if err != nil {
		err = fmt.Errorf("the reply cannot be stored: %w", err)
	}
	return stored, replayed, err
}
