package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"strings"

	"github.com/oncebox/oncebox/internal/call"
	"github.com/oncebox/oncebox/internal/document"
	"github.com/oncebox/oncebox/internal/mongostore"
	"github.com/oncebox/oncebox/internal/record"
	"github.com/oncebox/oncebox/internal/schema"
	"github.com/oncebox/oncebox/operation"
)

const vagueBreach = "the input would leave the entry invalid"

// explain shows an operation's error, with what the caller did wrong in the terms of their own request.
// acted means that the handler of a route that is not `once` made calls which may have changed state.
func (h *handler) explain(err error, r *http.Request, input []byte, acted bool) Problem {
	problem := problemOf(err, r, h.repeatable(r))
	switch {
	case problem.retry && acted:
		// A retry would make them again.
		return *inDoubt()
	case problem.Reason == reasonInvalid:
		if own := call.Own(err, operation.ErrInvalid); own != nil {
			problem.Detail = cmp.Or(complaint(own), problem.Detail)
		}
	case problem.Reason == reasonInternal:
		if detail := breach(err, input); detail != "" {
			if errors.Is(err, operation.ErrInvalidEntity) && call.Own(err, operation.ErrInvalidEntity) == nil {
				detail = vagueBreach
			}
			return Problem{Status: http.StatusUnprocessableEntity, Reason: reasonInvalidEntity, Detail: detail}
		}
	}
	return problem
}

// complaint says what is wrong with a request, given the error that wraps ErrInvalid.
func complaint(err error) string {
	if invalid, ok := errors.AsType[*record.InvalidError](err); ok {
		return invalid.Detail.Error()
	}
	// A handler addresses its caller by fmt.Errorf("%w: …", ErrInvalid), and then the message is all there is.
	message, addressed := strings.CutPrefix(err.Error(), operation.ErrInvalid.Error()+": ")
	if !addressed {
		return ""
	}
	return message
}

// breach says how an input made an entity invalid or impossible to store, or "" if it had no part in
// that. It names only fields that the input names too.
func breach(err error, input []byte) string {
	var sent map[string]json.RawMessage
	if json.Unmarshal(input, &sent) == nil && len(sent) == 0 || len(input) == 0 {
		return ""
	}
	if rule := unstorable(err); rule != "" {
		return "the input cannot be stored: " + rule
	}
	violation, ok := errors.AsType[*schema.Violation](err)
	if !ok || !errors.Is(err, operation.ErrInvalidEntity) {
		return ""
	}
	var shown schema.Violation
	for _, field := range violation.Fields {
		name := field.Path
		if end := strings.IndexAny(name, ".["); end >= 0 {
			name = name[:end]
		}
		if sent[name] != nil {
			shown.Fields = append(shown.Fields, field)
		}
	}
	if shown.Fields == nil {
		return vagueBreach
	}
	return shown.Error()
}

// contentCodes are MongoDB's errors for a document that it will not store because
// of what is in it: too many levels, a name or an _id that is not allowed, a
// validator, or a value that a compound, geospatial, hashed or text index cannot take.
var contentCodes = []int{15, 52, 53, 55, 56, 57, 121, 171, 16746, 16755, 16766, 17261, 17262}

// unstorable returns the rule by which a document can never be stored, or "". Sending the same request again would not help.
func unstorable(err error) string {
	if rule, ok := errors.AsType[document.Unstorable](err); ok {
		return string(rule)
	}
	if mongostore.HasCode(err, contentCodes...) {
		return "MongoDB, the collection's validator or one of its indexes does not accept it"
	}
	return ""
}
