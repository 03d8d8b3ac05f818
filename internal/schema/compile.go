package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/url"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// MaxSubschemas bounds one schema together with the files it refers to, since
// the validator's time to compile grows with the square of their number.
const MaxSubschemas = 5000

// Schemas live at a made-up address, so that a reference that leaves the folder is easy to tell.
const (
	folderURL = "file:///component/"
	rootURL   = folderURL + "manifest.toa.yaml"
)

// Fault is a mistake in a schema.
type Fault struct {
	Path    []string // the keys and indexes that lead to it
	Message string
}

// ReadFile returns the content of a file that a $ref names, as Compile takes
// it. The name is slash-separated and relative to the manifest's folder.
type ReadFile func(name string) (any, error)

type compiler struct {
	read       ReadFile
	written    map[string]any // documents by URL
	prepared   map[string]any
	subschemas int
	draft7     bool // the schema being prepared declares draft-07
	faults     []Fault
}

// Compile compiles a schema made of maps, slices, strings, booleans, json.Number
// and nil. Nothing is read except through read, which may be nil.
func Compile(document any, read ReadFile) (*Schema, []Fault) {
	c := &compiler{read: read, written: map[string]any{}, prepared: map[string]any{}}
	prepared := c.add(rootURL, document)
	if len(c.faults) > 0 {
		return nil, c.faults
	}

	validator := jsonschema.NewCompiler()
	validator.DefaultDraft(jsonschema.Draft2019)
	validator.AssertFormat()
	validator.RegisterFormat(&jsonschema.Format{Name: EpochMillis, Validate: validateEpochMillis})
	validator.UseLoader(c)
	if err := validator.AddResource(rootURL, prepared); err != nil {
		return nil, faultsOf(err)
	}
	rules, err := validator.Compile(rootURL)
	if err != nil {
		return nil, faultsOf(err)
	}
	root, err := link(rules, c)
	if err != nil {
		return nil, faultsOf(err)
	}
	return root, nil
}

func (c *compiler) add(address string, document any) any {
	c.written[address] = document
	if !withinLimits(document, 0) {
		c.fault(nil, "%s", limitsRule)
		return nil
	}
	c.prepared[address] = c.prepare(document, nil)
	if c.subschemas > MaxSubschemas {
		c.fault(nil, "has more than %d subschemas; move what repeats to $defs", MaxSubschemas)
	}
	return c.prepared[address]
}

// Load serves the validator's requests for other documents.
func (c *compiler) Load(address string) (any, error) {
	escaped, inside := strings.CutPrefix(address, folderURL)
	name, err := url.PathUnescape(escaped)
	if !inside || err != nil {
		return nil, errors.New("only files in the manifest's folder are read; copy the schema there")
	}
	if c.read == nil {
		return nil, errors.New("a manifest parsed from bytes has no folder; use Load, or write the schema in place")
	}
	document, err := c.read(name)
	if err != nil {
		return nil, err
	}
	prepared := c.add(address, document)
	if len(c.faults) > 0 {
		return nil, fmt.Errorf("at %q: %s", strings.Join(c.faults[0].Path, "."), c.faults[0].Message)
	}
	return prepared, nil
}

func faultsOf(err error) []Fault {
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok && strings.TrimSuffix(invalid.URL, "#") == rootURL {
		var faults []Fault
		for _, failure := range failuresOf(invalid.Err, false) {
			faults = append(faults, Fault{Path: failure.location, Message: failure.rule + failure.detail})
		}
		if len(faults) > 0 {
			return faults
		}
	}
	message := err.Error()
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		message = fmt.Sprintf("cannot follow $ref %q: %v", load.URL, load.Err)
	}
	return []Fault{{Message: strings.NewReplacer(rootURL, "", folderURL, "", "file:///", "../", "\n", " ").Replace(message)}}
}

// writtenAt finds the source of a compiled schema. What nullable moved is found only as prepared.
func (c *compiler) writtenAt(location string) any {
	address, pointer, _ := strings.Cut(location, "#")
	for _, documents := range []map[string]any{c.written, c.prepared} {
		value := documents[address]
		for _, token := range strings.Split(pointer, "/")[1:] {
			token, _ = url.PathUnescape(token)
			value = child(value, strings.NewReplacer("~1", "/", "~0", "~").Replace(token))
		}
		if value != nil {
			return value
		}
	}
	return map[string]string{"$ref": location}
}

// child returns a member or an item of a JSON value, or nil.
func child(value any, token string) any {
	switch value := value.(type) {
	case map[string]any:
		return value[token]
	case []any:
		if index, err := strconv.Atoi(token); err == nil && index >= 0 && index < len(value) {
			return value[index]
		}
	}
	return nil
}

func validateEpochMillis(value any) error {
	switch value.(type) {
	case float64, json.Number:
		if n, ok := new(big.Rat).SetString(fmt.Sprint(value)); !ok || !n.IsInt() || !n.Num().IsInt64() {
			return errors.New("not a whole number of milliseconds")
		}
	}
	return nil
}
