package steprecord

import (
	"crypto/hmac"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// Input is what it takes to make a call again without its caller.
type Input struct {
	Value bson.RawValue `bson:"value"`
	// Version is the one that the request stated, and Digest what it compares duplicates by.
	Version int64  `bson:"version,omitempty"`
	Digest  string `bson:"digest,omitempty"`
}

// Request is what is kept of a step's request. The key is kept so that no
// change of configuration can send the step again under another.
type Request struct {
	Key        string `bson:"key"`
	Connection string `bson:"connection,omitempty"`
	// Fields has the HMAC of each top-level field.
	Fields map[string][]byte `bson:"fields"`

	with *recordKey
}

// Answer is a step's response, or its declared failure if Code is set.
type Answer struct {
	Value  bson.RawValue `bson:"value,omitempty"`
	Code   string        `bson:"code,omitempty"`
	Detail string        `bson:"detail,omitempty"`
}

// wholeRequest stands in for a field's name when a request is no struct or map.
const wholeRequest = "(the whole request)"

func (k *recordKey) fingerprint(request bson.RawValue) map[string][]byte {
	fields := map[string][]byte{}
	add := func(name string, value bson.RawValue) {
		k.mac.Reset()
		k.mac.Write(append([]byte(name), 0, byte(value.Type)))
		k.mac.Write(value.Value)
		fields[name] = k.mac.Sum(nil)[:macSize]
	}
	if request.Type != bson.TypeEmbeddedDocument {
		add(wholeRequest, request)
		return fields
	}
	for name, value := range document.Members(request.Value) {
		add(string(name), value)
	}
	return fields
}

// Differing names, in order, the fields in which a request is not the one recorded.
func (r Request) Differing(request bson.RawValue) []string {
	differing := r.with.fingerprint(request)
	for name, recorded := range r.Fields {
		if hmac.Equal(differing[name], recorded) {
			delete(differing, name)
		} else {
			differing[name] = nil
		}
	}
	return slices.Sorted(maps.Keys(differing))
}

// SealInput sets the record's input.
func (v *Vault) SealInput(input Input) { v.run.Input = v.seal("input", -1, marshal(&input)) }

// Input opens the record's input.
func (v *Vault) Input() (Input, error) {
	input, _, err := open[Input](v, "input", -1, v.run.Input)
	return input, err
}

// SealRequest sets the request of the step at an index.
func (v *Vault) SealRequest(index int, key, connection string, request bson.RawValue) {
	kept := Request{Key: key, Connection: connection, Fields: v.key(0).fingerprint(request)}
	v.run.Steps[index].Request = v.seal("request", index, marshal(&kept))
}

// Request opens the request of the step at an index.
func (v *Vault) Request(index int) (Request, error) {
	request, with, err := open[Request](v, "request", index, v.run.Steps[index].Request)
	request.with = with
	return request, err
}

// SealAnswer sets the answer and the outcome of the step at an index.
func (v *Vault) SealAnswer(index int, answer Answer) {
	step := &v.run.Steps[index]
	step.Answer, step.Outcome = v.seal("answer", index, marshal(&answer)), Succeeded
	if answer.Code != "" {
		step.Outcome = Rejected
	}
}

// Answer opens the answer of the step at an index.
func (v *Vault) Answer(index int) (Answer, error) {
	answer, _, err := open[Answer](v, "answer", index, v.run.Steps[index].Answer)
	return answer, err
}
