package main

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"os"
	"strings"
	"unicode"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/steprecord"
)

// keysVariable holds sealing keys, which have no flag since a command line is public.
const keysVariable = "ONCEBOX_STEP_KEYS"

// readKeys returns nil if none are given. No error repeats what was given, which may be a key.
func readKeys(file string) (steprecord.Keys, error) {
	text, source := os.Getenv(keysVariable), keysVariable
	if file != "" {
		content, err := os.ReadFile(file)
		if err != nil {
			return nil, usage("--key-file must name a readable file: %v", errors.Unwrap(err))
		}
		text, source = strings.TrimPrefix(string(content), "\uFEFF"), "--key-file"
	} else if text == "" {
		return nil, nil
	}
	var secrets [][]byte
	for i, word := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		decode := base64.StdEncoding.DecodeString
		if len(word) == hex.EncodedLen(steprecord.KeySize) {
			decode = hex.DecodeString
		}
		secret, err := decode(word)
		if err != nil || len(secret) != steprecord.KeySize {
			return nil, usage("%s: key %d is not %d bytes in hex or base64", source, i+1, steprecord.KeySize)
		}
		secrets = append(secrets, secret)
	}
	keys, err := steprecord.NewKeys(secrets)
	if err != nil {
		return nil, usage("%s: %v", source, err)
	}
	return keys, nil
}

// opened is a part that was sealed: {value}, or for a declared failure {code, detail}.
type opened struct {
	stored
	text string
}

type openedStep struct {
	// Key is what to look the request up by at the provider.
	Key    string  `json:"key,omitempty"`
	Answer *opened `json:"answer,omitempty"`
}

func openedValue(value bson.RawValue) *opened {
	if value.Type == 0 {
		value.Type = bson.TypeNull
	}
	return &opened{exactly(document.New(len(value.Value)+16).Value("value", value).Done()), readable(value)}
}

func (r *stepRun) unseal(keys steprecord.Keys) error {
	if !r.Erased.IsZero() || r.State == damaged {
		return nil
	}
	vault := keys.Vault(r.Run)
	input, err := vault.Input()
	if err != nil {
		return err
	}
	r.input, r.opened = openedValue(input.Value), make([]openedStep, len(r.Steps))
	for i, step := range r.Steps {
		request, err := vault.Request(i)
		if err != nil {
			return err
		}
		if r.opened[i].Key = request.Key; !step.Answered() {
			continue
		}
		answer, err := vault.Answer(i)
		if err != nil {
			return err
		}
		if r.opened[i].Answer = openedValue(answer.Value); answer.Code != "" {
			failure := document.New(64).String("code", answer.Code).String("detail", answer.Detail).Done()
			r.opened[i].Answer = &opened{exactly(failure), readable(document.Value(failure))}
		}
	}
	return nil
}
