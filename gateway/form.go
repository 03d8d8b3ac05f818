package gateway

import (
	"bytes"
	"encoding/json"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/oncebox/oncebox/internal/codec"
)

// formIn returns the fields of a body that is a well-formed form. JSON is never
// taken for one, although `curl -d` labels it so.
func formIn(header http.Header, body []byte) (url.Values, bool) {
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	text := bytes.TrimSpace(codec.TrimJSON(body))
	if mediaType != "application/x-www-form-urlencoded" || len(text) == 0 || text[0] == '{' || json.Valid(text) {
		return nil, false
	}
	form, err := url.ParseQuery(string(body))
	return form, err == nil
}

// formAsJSON returns an object of strings, with a list for a field that repeats.
func formAsJSON(form url.Values) ([]byte, error) {
	members := make(map[string]any, len(form))
	for name, values := range form {
		// JSON would replace each broken character in silence.
		if !utf8.ValidString(name + "=" + strings.Join(values, "&")) {
			return nil, invalid("the form is not UTF-8")
		}
		if members[name] = values; len(values) == 1 {
			members[name] = values[0]
		}
	}
	return json.Marshal(members)
}
