package gateway

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	"github.com/oncebox/oncebox/operation"
	"github.com/oncebox/oncebox/step"
)

const (
	jsonType    = "application/json"
	problemType = "application/problem+json"
)

// Problem is an error as HTTP carries it (RFC 9457). From a [Client], it also
// matches the error that the operation returned, under errors.Is and errors.As.
// An operation's handler may return one of its own, such as a 403.
type Problem struct {
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail,omitempty"`
	// Code is that of the operation's refusal.
	Code string `json:"code,omitempty"`
	// Cause is that of the refusal. From a [Client] it holds what JSON decodes to, with json.Number for numbers.
	Cause any `json:"cause,omitempty"`
	// Reason names one of Oncebox's own errors, such as "not-found".
	Reason string `json:"reason,omitempty"`

	// retry marks what the same request may settle when it is sent again.
	retry bool
	// remote marks another service's answer, which is never passed on as ours.
	remote bool
}

func (p *Problem) Error() string {
	text := fmt.Sprintf("HTTP %d %s", p.Status, http.StatusText(p.Status))
	if cause := cmp.Or(p.Code, p.Detail); cause != "" {
		text += fmt.Sprintf(": %.2000q", cause)
	}
	return text
}

// Unwrap returns the refusal or the Oncebox error that the problem stands for, if any.
func (p *Problem) Unwrap() error {
	if p.Code != "" && p.Status == http.StatusUnprocessableEntity {
		return operation.RefuseBecause(p.Code, p.Cause)
	}
	if p.Reason == reasonStepFailed {
		return new(step.Failure)
	}
	for _, known := range mappings() {
		if known.reason == p.Reason {
			return known.err
		}
	}
	return nil
}

func invalid(format string, args ...any) *Problem {
	return &Problem{Status: http.StatusBadRequest, Reason: reasonInvalid, Detail: fmt.Sprintf(format, args...)}
}

func (p Problem) write(w http.ResponseWriter) {
	p.Title = http.StatusText(p.Status)
	if p.retry {
		w.Header().Set("Retry-After", "1")
	}
	if p.Reason != "" {
		w.Header().Set(reasonHeader, p.Reason)
	}
	body, err := json.Marshal(p)
	if err != nil || len(body) > MaxResponse {
		// The refusal stands without its cause, and strings and a number always encode.
		p.Cause = nil
		body, _ = json.Marshal(p)
	}
	send(w, p.Status, problemType, body)
}

func send(w http.ResponseWriter, status int, contentType string, body []byte) {
	if status == http.StatusNoContent {
		w.WriteHeader(status)
		return
	}
	header := w.Header()
	header["Content-Type"] = []string{contentType}
	header["Content-Length"] = []string{strconv.Itoa(len(body))}
	header["X-Content-Type-Options"] = []string{"nosniff"}
	w.WriteHeader(status)
	_, _ = w.Write(body) // a client that has left asks again
}

// fail answers with the problem that err is shown as.
func (c *Config) fail(w http.ResponseWriter, r *http.Request, problem Problem, err error) {
	if problem.Status >= http.StatusInternalServerError && c.OnError != nil {
		c.OnError(r, err)
	}
	problem.write(w)
}
