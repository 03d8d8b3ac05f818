package operation

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/codec"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/record"
)

func invalidInput(cause error) error {
	if cause == nil {
		return nil
	}
	return record.Invalid(fmt.Errorf("input: %w", cause))
}

// checkInput checks a Go value against the input schema, and gives it the schema's defaults.
func (o *Operation[In, Out]) checkInput(in In) (In, error) {
	schema := o.binding.declared.Input
	if schema == nil {
		return in, nil
	}
	encoded, err := o.inputs.Encode(&in)
	if err != nil {
		return in, invalidInput(err)
	}
	fitted, changed := schema.Fit(encoded)
	if err := schema.Check(fitted); err != nil || !changed || o.noDefaults {
		return in, invalidInput(err)
	}
	// What gains a default is decoded again, and its times must come back as they were passed.
	exact, err := o.inputs.EncodeInput(&in)
	if err != nil {
		return in, invalidInput(err)
	}
	if !exact.Equal(encoded) {
		encoded = exact
		fitted, _ = schema.Fit(exact)
	}
	if encoded.Type == bson.TypeEmbeddedDocument && len(o.inputs.Fields()) > 0 {
		// Only the fields that gained a default are replaced; the rest stay exactly as passed.
		gained := document.New(0)
		for name, value := range document.Changes(schema.Tidy(encoded).Value, fitted.Value) {
			gained.Copy(name, value)
		}
		fitted = document.Value(gained.Done())
	} else if fitted.Equal(schema.Tidy(encoded)) {
		return in, nil
	}
	err = o.inputs.Decode(fitted, &in)
	return in, invalidInput(err)
}

// parseInput is the one decoder of HTTP bodies and broker messages. It checks
// JSON before it becomes a Go value, in which a missing field looks like a zero.
func (o *Operation[In, Out]) parseInput(text []byte) (in In, err error) {
	if text = codec.TrimJSON(text); len(bytes.TrimSpace(text)) == 0 {
		if o.binding.declared.Input == nil {
			return in, nil
		}
		text = []byte("{}")
	}
	if o.binding.declared.Input == nil {
		err = decodeUnchecked(text, &in)
		return in, invalidInput(err)
	}
	withDefaults, err := o.binding.declared.Input.CheckJSON(text)
	if err != nil {
		return in, invalidInput(err)
	}
	if !o.noDefaults {
		text = withDefaults
	}
	// Not encoding/json: it would let "CENTS" overwrite the "cents" that was checked.
	value, err := codec.FromJSON(text)
	if err == nil {
		err = o.inputs.Decode(value, &in)
	}
	return in, invalidInput(err)
}

func decodeUnchecked[In any](text []byte, in *In) error {
	if !json.Valid(text) {
		return errors.New("not valid JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err := decoder.Decode(in)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("field %.200q has the wrong type", cmp.Or(wrong.Field, "(the whole value)"))
	}
	return err
}

// digest stands for a typed input, so spacing and the order of members play no part.
func (o *Operation[In, Out]) digest(in *In) (string, error) {
	if o.inputErr != nil {
		return "", o.inputErr
	}
	encoded, err := o.inputs.Encode(in)
	sum := sha256.Sum256(append(encoded.Value, byte(encoded.Type)))
	return hex.EncodeToString(sum[:]), err
}
