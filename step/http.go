package step

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strconv"
)

// maxErrorBody is how much of an error's body is read, and kept as a failure's Detail.
const maxErrorBody = 64 << 10

// CheckResponse classifies the response of a provider that follows Stripe's
// conventions or the IETF's Idempotency-Key draft. For a 2xx it returns nil and
// leaves the body unread. Otherwise it reads the body, and returns the error for
// the step's function to return. The caller closes the body.
//
// Where a status could mean either, the step is left in doubt rather than taken
// to have done nothing. A failure's Code is the body's error.code, code or
// error.type, or else "http_" and the status; its Detail is the body.
func CheckResponse(response *http.Response) error {
	status := response.StatusCode
	if status/100 == 2 {
		return nil
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxErrorBody))
	if err != nil {
		return fmt.Errorf("HTTP %d, and its body was cut short: %w", status, err)
	}
	var problem struct {
		Code  string
		Error struct{ Type, Code string }
	}
	_ = json.Unmarshal(body, &problem) // any other body leaves it to the status
	code := cmp.Or(problem.Error.Code, problem.Code, problem.Error.Type)
	replayed := response.Header.Get("Idempotent-Replayed") == "true"
	advice := response.Header.Get("Stripe-Should-Retry")

	var meaning error
	switch {
	case status >= 500 && (replayed || advice == "false"):
		meaning = ErrFaultReplayed
	case status == http.StatusInternalServerError && advice != "true":
		meaning = ErrFault
	case status/100 != 4, status == http.StatusRequestTimeout, status == http.StatusFailedDependency:
		// A 502, 503 or 504 may come from a proxy that had already passed the request on.
	case replayed:
		return failure(status, code, body)
	case status == http.StatusTooManyRequests:
		meaning = ErrRateLimited
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		// These come before the key is looked at, so they say nothing of an earlier request.
		meaning = ErrUnavailable
	case status == http.StatusConflict, code == "idempotency_key_in_use":
		meaning = ErrKeyInUse
	case problem.Error.Type == "idempotency_error",
		status == http.StatusUnprocessableEntity && (code == "" || bytes.Contains(bytes.ToLower(body), []byte("idempoten"))):
		meaning = ErrKeyReused
	case advice != "true":
		return failure(status, code, body)
	}
	if meaning == nil {
		return fmt.Errorf("HTTP %d", status)
	}
	return fmt.Errorf("HTTP %d: %w", status, meaning)
}

func failure(status int, code string, body []byte) error {
	return &Failure{Code: cmp.Or(code, "http_"+strconv.Itoa(status)), Detail: string(body)}
}
