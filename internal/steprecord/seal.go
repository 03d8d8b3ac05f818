package steprecord

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	// KeySize is the length of a sealing key in bytes.
	KeySize   = 32
	keyIDSize = 4
	macSize   = 16
)

// ErrUnreadable means that a record is damaged, or was sealed with a key that is not among those given.
var ErrUnreadable = errors.New("the step record cannot be read")

// Keys open records. The first also seals.
type Keys []key

type key struct{ id, secret []byte }

// NewKeys checks and copies keys.
func NewKeys(secrets [][]byte) (Keys, error) {
	if len(secrets) == 0 {
		return nil, fmt.Errorf("there is no key; give one of %d random bytes", KeySize)
	}
	keys := make(Keys, len(secrets))
	for i, secret := range secrets {
		if len(secret) != KeySize {
			return nil, fmt.Errorf("key %d has %d bytes, not %d; decode it if it is in hex or base64", i+1, len(secret), KeySize)
		}
		keys[i] = key{id: derive(secret, "id", nil)[:keyIDSize], secret: slices.Clone(secret)}
	}
	return keys, nil
}

func derive(secret []byte, purpose string, seed []byte) []byte {
	mac := hmac.New(sha256.New, secret)
	mac.Write(append([]byte("oncebox step "+purpose+"\x00"), seed...))
	return mac.Sum(nil)
}

// Vault seals and opens the parts of one record. It is not safe for concurrent use.
//
// Its keys are derived for that record alone, so random nonces never run out
// and equal values in two records do not have equal HMACs.
type Vault struct {
	run     *Run
	keys    Keys
	derived []*recordKey
}

type recordKey struct {
	aead cipher.AEAD
	mac  hash.Hash
}

// Vault returns the vault of a record.
func (k Keys) Vault(run *Run) *Vault {
	return &Vault{run: run, keys: k, derived: make([]*recordKey, len(k))}
}

func (v *Vault) key(i int) *recordKey {
	if v.derived[i] == nil {
		// Neither fails with a key of this size.
		block, _ := aes.NewCipher(derive(v.keys[i].secret, "seal", v.run.Seed))
		aead, _ := cipher.NewGCMWithRandomNonce(block)
		v.derived[i] = &recordKey{aead, hmac.New(sha256.New, derive(v.keys[i].secret, "fields", v.run.Seed))}
	}
	return v.derived[i]
}

// place is what a sealed part is bound to. The input's index is -1.
func (v *Vault) place(part string, index int) []byte {
	var step string
	if index >= 0 {
		step = v.run.Steps[index].Name
	}
	return fmt.Appendf(nil, "%s %d %q %q %q %q", part, index, step, v.run.ID, v.run.Operation, v.run.Entry)
}

func (v *Vault) seal(part string, index int, plain []byte) []byte {
	return v.key(0).aead.Seal(slices.Clone(v.keys[0].id), nil, plain, v.place(part, index))
}

func open[T Input | Request | Answer](v *Vault, part string, index int, sealed []byte) (value T, with *recordKey, err error) {
	problem := "was sealed with a key that is not among those given"
	if len(sealed) == 0 {
		problem = "is not kept"
	}
	for i, k := range v.keys {
		if !bytes.HasPrefix(sealed, k.id) {
			continue
		}
		plain, err := v.key(i).aead.Open(nil, nil, sealed[keyIDSize:], v.place(part, index))
		if err == nil && bson.Unmarshal(plain, &value) == nil {
			return value, v.key(i), nil
		}
		problem = "has been altered or moved"
	}
	return value, nil, fmt.Errorf("%w: the %s %s", ErrUnreadable, part, problem)
}
