package gateway

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/oncebox/oncebox/internal/codec"
)

var errTwoKeys = errors.New("it holds more than one key; send one, in quotes if it has a comma")

// key returns the request's key, or the problem with it.
func (c *Config) key(header http.Header, body []byte) (key string, err error) {
	switch values := header[c.KeyHeader]; {
	case c.KeyField != "":
		if form, isForm := formIn(header, body); isForm {
			key, err = keyInForm(form, c.KeyField)
		} else {
			key, err = keyInBody(body, c.KeyField)
		}
	case len(values) > 1:
		err = errTwoKeys
	case len(values) == 1:
		key, err = parseKey(values[0])
	}
	if err != nil {
		return "", invalid("%s: %v", c.keyPlace(), err)
	}
	if key == "" {
		return "", &Problem{Status: http.StatusBadRequest, Reason: reasonUnstamped,
			Detail: c.keyPlace() + " is missing or empty; give each request a key of its own, and its retries the same"}
	}
	return key, nil
}

func (c *Config) keyPlace() string {
	if c.KeyField != "" {
		return fmt.Sprintf("the body's %q", c.KeyField)
	}
	return "the " + c.KeyHeader + " header"
}

// parameters matches those that may follow an item of a structured field (RFC 9651,
// section 3.1.2). Idempotency-Key defines none, and unknown ones are to be ignored.
var parameters = regexp.MustCompile(`^(?:; *[a-z*][a-z0-9_.*-]*(?:=(?:` +
	`-?\d{1,12}\.\d{1,3}|@?-?\d{1,15}|\?[01]|:[A-Za-z0-9+/=]*:|` + // a decimal, an integer or a date, a boolean, bytes
	`"(?:[ !#-\[\]-~]|\\["\\])*"|%"[ !#-~]*"|` + // a string, a display string
	"[A-Za-z*][A-Za-z0-9!#$%&'*+.^_`|~:/-]*" + // a token
	`))?)+`)

// parseKey reads a header's value: a structured-field string, or the same text bare.
func parseKey(value string) (string, error) {
	value = strings.Trim(value, " \t")
	quoted, ok := strings.CutPrefix(value, `"`)
	if !ok {
		// A proxy may join two header lines with a comma.
		if strings.Contains(value, ",") {
			return "", errTwoKeys
		}
		return value, checkKey(value)
	}
	var key []byte
	for i := 0; i < len(quoted); i++ {
		switch quoted[i] {
		case '\\':
			if i++; i == len(quoted) || quoted[i] != '"' && quoted[i] != '\\' {
				return "", errors.New(`in quotes, a backslash goes only before " or \`)
			}
		case '"':
			if rest := strings.TrimLeft(parameters.ReplaceAllString(quoted[i+1:], ""), " \t"); strings.HasPrefix(rest, ",") {
				return "", errTwoKeys
			} else if rest != "" {
				return "", errors.New("text follows the closing quote")
			}
			return string(key), checkKey(string(key))
		}
		key = append(key, quoted[i])
	}
	return "", errors.New("the closing quote is missing")
}

func checkKey(key string) error {
	// JSON reads every broken character as U+FFFD, which would make different keys one.
	if strings.ContainsFunc(key, func(r rune) bool { return unicode.IsControl(r) || r == utf8.RuneError }) {
		return errors.New("a key is UTF-8 with no control characters")
	}
	if length := utf8.RuneCountInString(key); length > MaxKey {
		return fmt.Errorf("the key has %d characters, and the limit is %d", length, MaxKey)
	}
	return nil
}

func keyInForm(form url.Values, name string) (string, error) {
	if len(form[name]) > 1 {
		return "", errors.New("the form has it more than once")
	}
	return form.Get(name), checkKey(form.Get(name))
}

func keyInBody(body []byte, path string) (string, error) {
	value := json.RawMessage(codec.TrimJSON(body))
	for name := range strings.SplitSeq(path, ".") {
		var members map[string]json.RawMessage
		if json.Unmarshal(value, &members) != nil {
			return "", errors.New("it must be inside a JSON object or a well-formed form")
		}
		if value = members[name]; value == nil {
			return "", nil
		}
	}
	var key string
	if json.Unmarshal(value, &key) != nil {
		var number json.Number // as written, since a float would round a long id
		if json.Unmarshal(value, &number) != nil {
			return "", errors.New("it must be a string or a number")
		}
		key = number.String()
	}
	return key, checkKey(key)
}
