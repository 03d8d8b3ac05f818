package main

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/oncebox/oncebox/internal/document"
)

// stored is a document of the database, with nothing lost.
type stored struct {
	// Document is canonical Extended JSON.
	Document json.RawMessage `json:"document"`
	// BSON is there only if Document does not read back as the same bytes: for
	// text that is not UTF-8, or a member that is itself called $date.
	BSON []byte `json:"bson,omitempty"`
}

func exactly(doc bson.Raw) stored {
	text, err := bson.MarshalExtJSON(doc, true, false)
	if err == nil && ordinary(doc) {
		return stored{Document: text}
	}
	if err != nil || !json.Valid(text) {
		return stored{BSON: doc}
	}
	var back bson.Raw
	if bson.UnmarshalExtJSON(text, true, &back) != nil || !bytes.Equal(back, doc) {
		return stored{text, doc}
	}
	return stored{Document: text}
}

// ordinary spares most documents the cost of being read back.
func ordinary(doc []byte) bool {
	for name, value := range document.Members(doc) {
		fits := utf8.Valid(name) && !bytes.HasPrefix(name, []byte("$"))
		switch value.Type {
		case bson.TypeEmbeddedDocument, bson.TypeArray:
			fits = fits && ordinary(value.Value)
		case bson.TypeString:
			fits = fits && utf8.ValidString(value.StringValue())
		case bson.TypeInt32, bson.TypeInt64, bson.TypeBoolean, bson.TypeNull, bson.TypeDateTime:
		default:
			fits = false
		}
		if !fits {
			return false
		}
	}
	return true
}

// readable writes a value for people, as relaxed Extended JSON.
func readable(value bson.RawValue) string {
	if value.Type == 0 {
		return missing
	}
	text, err := bson.MarshalExtJSON(document.New(len(value.Value)+8).Value("", value).Done(), false, false)
	if err != nil {
		return fmt.Sprintf("(unreadable: %v)", err)
	}
	return binary.ReplaceAllStringFunc(string(text[len(`{"":`):len(text)-len(`}`)]), bytesAsText)
}

var binary = regexp.MustCompile(`\{"\$binary":\{"base64":"([^"]+)","subType":"00"\}\}`)

// bytesAsText makes the body of a recorded HTTP response readable.
func bytesAsText(encoded string) string {
	data, err := base64.StdEncoding.DecodeString(binary.FindStringSubmatch(encoded)[1])
	if err != nil || !utf8.Valid(data) {
		return encoded
	}
	text, _ := encode(map[string]string{"$bytesAsText": string(data)}) // text always encodes
	return text
}

// value prints JSON as a field, over as many lines as it takes.
func (s *screen) value(name, text string) {
	var indented bytes.Buffer
	if json.Indent(&indented, []byte(text), "", "  ") == nil {
		text = indented.String()
	}
	for line := range strings.SplitSeq(text, "\n") {
		s.line(plain, "  %-10s %s", name, line)
		name = ""
	}
}

// encode also escapes what JSON allows in a string but a terminal would obey.
func encode(value any) (string, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	line := strings.TrimSuffix(text.String(), "\n")
	if printable(line) {
		return line, nil
	}
	var safe strings.Builder
	for _, r := range line {
		if unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	return safe.String(), nil
}

// json prints one answer on one line.
func (s *screen) json(value any) error {
	text, err := encode(value)
	if err == nil {
		_, err = fmt.Fprintln(s, text)
	}
	return err
}

// beginList starts an answer whose items are printed as they are read.
func (s *screen) beginList(h heading, name string) error {
	text, err := encode(h)
	if err == nil {
		fmt.Fprintf(s, "%s,%q:[", strings.TrimSuffix(text, "}"), name)
		s.listing = true
	}
	return err
}

func (s *screen) item(first bool, value any) error {
	text, err := encode(value)
	if err != nil {
		return err
	}
	if !first {
		s.put(",")
	}
	_, err = s.WriteString(text)
	return err
}

func (s *screen) endList(more bool) {
	fmt.Fprintf(s, "],\"more\":%t}\n", more)
	s.listing = false
}

// failJSON leaves one valid object, even if a list was cut short.
func (s *screen) failJSON(f *failure) {
	text, _ := encode(f) // two strings always encode
	opening := "{"
	if s.listing {
		opening, s.listing = "],", false
	}
	fmt.Fprintf(s, "%s\"error\":%s}\n", opening, text)
}
