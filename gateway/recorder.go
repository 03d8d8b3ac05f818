package gateway

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/oncebox/oncebox/inbox"
)

// response is what the inbox keeps of a handler's answer.
type response struct {
	Status  int     `json:"status"`
	Headers []field `json:"headers"`
	Body    []byte  `json:"body"`
}

// field is what a handler did to one header. Values need not be UTF-8.
type field struct {
	Name   string   `json:"name"`
	Values [][]byte `json:"values"`
	// Added means that the values follow those of outer middleware rather than replace them.
	Added bool `json:"added,omitempty"`
}

// replay answers a duplicate, unless its record holds what no run could have recorded.
func (r response) replay(w http.ResponseWriter, id string) error {
	if r.Status < http.StatusOK || r.Status >= http.StatusBadRequest {
		return fmt.Errorf("%w: record %q: its status is %d", inbox.ErrDamagedRecord, id, r.Status)
	}
	w.Header().Set(ReplayedHeader, "true")
	r.write(w, nil)
	return nil
}

func (r response) write(w http.ResponseWriter, unstored []field) {
	header := w.Header()
	for _, f := range slices.Concat(r.Headers, unstored) {
		if !f.Added {
			header[f.Name] = nil // not deleted: nil also tells net/http not to supply one
		}
		for _, value := range f.Values {
			header[f.Name] = append(header[f.Name], string(value))
		}
	}
	w.WriteHeader(r.Status)
	_, _ = w.Write(r.Body) // a client that has left asks again
}

// recorder holds a response back. It has no Hijack and no Unwrap, so nothing gets past it.
type recorder struct {
	response
	// outer is the header as outer middleware left it. That is set anew for each arrival, so it is not recorded.
	outer, header http.Header
	// unstored goes only to the arrival whose handler set it.
	unstored []field
	overflow error
}

func newRecorder(outer http.Header) *recorder { return &recorder{outer: outer, header: outer.Clone()} }

func (r *recorder) Header() http.Header { return r.header }

// Flush keeps handlers that stream working, but sends nothing.
func (r *recorder) Flush() { r.WriteHeader(http.StatusOK) }

func (r *recorder) WriteHeader(status int) {
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %d", status)) // as net/http does, but before the commit
	}
	if r.Status != 0 || status < http.StatusOK {
		return
	}
	r.Status = status
	names := slices.AppendSeq(slices.Collect(maps.Keys(r.header)), maps.Keys(r.outer))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		before, preset := r.outer[name]
		values := r.header[name]
		if preset && slices.Equal(before, values) || name == "Trailer" || strings.HasPrefix(name, http.TrailerPrefix) {
			continue
		}
		f := field{Name: name, Added: len(before) > 0 && len(values) > len(before) && slices.Equal(before, values[:len(before)])}
		if f.Added {
			values = values[len(before):]
		}
		for _, value := range values {
			f.Values = append(f.Values, []byte(value))
		}
		switch http.CanonicalHeaderKey(name) {
		case "Set-Cookie", "Set-Cookie2", "Connection", "Keep-Alive", "Transfer-Encoding":
			r.unstored = append(r.unstored, f)
		default:
			r.Headers = append(r.Headers, f)
		}
	}
}

func (r *recorder) Write(data []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	if len(data) > 0 && (r.Status == http.StatusNoContent || r.Status == http.StatusNotModified) {
		return 0, http.ErrBodyNotAllowed
	}
	if len(r.Body)+len(data) > MaxResponse {
		r.overflow = fmt.Errorf("gateway: the response is over the limit of %d bytes, so the request was rolled back", MaxResponse)
	}
	if r.overflow != nil {
		return 0, r.overflow
	}
	r.Body = append(r.Body, data...)
	return len(data), nil
}
