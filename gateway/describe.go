package gateway

import (
	"encoding/json"
	"net/http"

	"github.com/oncebox/oncebox/internal/schema"
)

// description is what a method of a route says about itself.
type description struct {
	Description string `json:"description,omitempty"`
	Once        bool   `json:"once"`
	// Key says where a `once` method looks for its key.
	Key           string         `json:"key,omitempty"`
	ComparesInput bool           `json:"comparesInput,omitempty"`
	Authenticated bool           `json:"authenticated,omitempty"`
	Input         *schema.Schema `json:"input,omitempty"`
	Output        *schema.Schema `json:"output,omitempty"`
	Errors        []string       `json:"errors,omitempty"`
}

func (c *Config) description(once bool) description {
	d := description{Once: once, Authenticated: c.Caller != nil}
	if once {
		d.Key, d.ComparesInput = c.keyPlace(), c.CompareInput
	}
	return d
}

func (h *handler) describe() description {
	d := h.description(h.declared.Once)
	d.Description, d.Input, d.Output, d.Errors = h.declared.Description, h.declared.Input, h.declared.Output, h.declared.Errors
	return d
}

// describe says what a handler does with a method; "" stands for any.
func describe(h http.Handler, method string) description {
	switch h := h.(type) {
	case *handler:
		return h.describe()
	case *guarded:
		if !isSafe(method) {
			return h.description(true)
		}
	}
	return description{}
}

func sendOptions(w http.ResponseWriter, methods map[string]description) {
	body, err := json.Marshal(methods)
	if err != nil {
		Problem{Status: http.StatusInternalServerError, Reason: reasonInternal}.write(w)
		return
	}
	send(w, http.StatusOK, jsonType, body)
}
