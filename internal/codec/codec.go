// Package codec turns Go values into BSON and back without losing any of them.
//
// The driver's own codec writes {} for a type with only unexported fields,
// ignores JSON and text marshalers, and follows the borrowed client's options.
// This one goes through a type's own marshaler or refuses the type when it is
// compiled, and reads numbers and dates however Node wrote them.
package codec

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// MaxDepth leaves room, under MongoDB's 100 levels, for the documents that wrap a value.
const MaxDepth = 90

// Purpose decides which tag names a field when it has both, and what is refused.
type Purpose int

const (
	// Storage prefers the bson tag, and refuses whatever would not come back.
	Storage Purpose = iota
	// Inspection prefers the json tag and leaves out what JSON would leave out.
	Inspection
)

// Codec converts values of one type. It is safe for concurrent use.
type Codec[T any] struct {
	plan  *plan
	plans *Plans
}

// Plans remembers how types are converted. The zero value is for storage.
type Plans struct {
	Purpose Purpose

	compiling sync.Mutex
	compiled  sync.Map // reflect.Type to *plan
	// foreign marks the plans of DecodeForeign, which are kept in forForeign.
	foreign    bool
	forForeign atomic.Pointer[Plans]
}

// For compiles the codec of T, or says which part of T cannot be kept and why.
func For[T any](plans *Plans) (Codec[T], error) {
	p, err := plans.of(reflect.TypeFor[T]())
	return Codec[T]{p, plans}, err
}

// Rewrite replaces the document written for each value of one type, or of a struct that embeds it.
type Rewrite struct {
	Type     reflect.Type
	Document func(bson.Raw) bson.Raw
}

// Keep says what is written in spite of omitempty and omitzero. A nil never is.
type Keep int

const (
	// KeepNothing follows the tags.
	KeepNothing Keep = iota
	// KeepEmpty writes a slice or a map that is empty but not nil.
	KeepEmpty
	// KeepZero writes zero values too.
	KeepZero
)

// Encode converts a value.
func (c Codec[T]) Encode(value *T) (bson.RawValue, error) {
	return c.EncodeWith(value, KeepNothing, Rewrite{})
}

// EncodeWith converts a value, applying rewrite wherever its type occurs.
func (c Codec[T]) EncodeWith(value *T, keep Keep, rewrite Rewrite) (bson.RawValue, error) {
	return c.encode(value, writer{keep: keep, rewrite: rewrite})
}

// EncodeEntity converts a value that was decoded from stored. An interface reads
// a Decimal128 as a json.Number, which becomes a Decimal128 again wherever it is put.
func (c Codec[T]) EncodeEntity(value *T, keep Keep, stored bson.Raw) (bson.RawValue, error) {
	return c.encode(value, writer{keep: keep, stored: stored})
}

// EncodeInput converts a value so that Decode gives its times back with their
// offsets and nanoseconds. Other programs cannot read such times.
func (c Codec[T]) EncodeInput(value *T) (bson.RawValue, error) {
	return c.encode(value, writer{exactTimes: true})
}

func (c Codec[T]) encode(value *T, w writer) (bson.RawValue, error) {
	w.buf = make([]byte, 0, 128)
	kind, err := w.value(c.plan, reflect.ValueOf(value).Elem())
	return bson.RawValue{Type: kind, Value: w.buf}, err
}

// Decode sets target from a value. Struct fields that the value lacks are left
// as they are; nothing that target pointed to is changed, and target keeps no
// reference to the value's bytes.
func (c Codec[T]) Decode(value bson.RawValue, target *T) error {
	return c.plan.read(value, reflect.ValueOf(target).Elem())
}

// DecodeForeign is Decode for a value that another program wrote. A field that
// is missing under its stored name is also looked for as encoding/json would.
func (c Codec[T]) DecodeForeign(value bson.RawValue, target *T) error {
	if c.plans.forForeign.Load() == nil {
		c.plans.forForeign.Store(&Plans{Purpose: c.plans.Purpose, foreign: true})
	}
	loose, err := For[T](c.plans.forForeign.Load())
	if err != nil {
		return err
	}
	return loose.Decode(value, target)
}

// Field is a field of a struct.
type Field struct {
	// Name is what the field is stored as, and JSONName what its json tag calls it.
	Name, JSONName string
	Type           reflect.Type

	plan *plan
}

// Fields lists the fields of f, if it is a plain struct or points to one.
func (f Field) Fields() []Field { return cmp.Or(f.plan.pointee, f.plan).fields }

// Fields lists the fields of T, if it is a plain struct.
func (c Codec[T]) Fields() []Field {
	if c.plan == nil {
		return nil
	}
	return c.plan.fields
}

// plan converts one type.
type plan struct {
	encode func(*writer, reflect.Value) (bson.Type, error)
	decode func(bson.RawValue, reflect.Value) error
	fields []Field
	// embeds has the structs whose fields are flattened into this one.
	embeds  []reflect.Type
	pointee *plan
}

func (p *plan) read(value bson.RawValue, target reflect.Value) error {
	if value.Type == bson.TypeNull || value.Type == bson.TypeUndefined {
		target.SetZero()
		return nil
	}
	return p.decode(value, target)
}

func (p *Plans) of(t reflect.Type) (*plan, error) {
	if known, ok := p.compiled.Load(t); ok {
		return known.(*plan), nil
	}
	p.compiling.Lock()
	defer p.compiling.Unlock()
	c := compiler{plans: p, started: map[reflect.Type]*plan{}}
	compiled, err := c.compile(t)
	if err != nil {
		return nil, fmt.Errorf("type %s cannot be stored: %w", t, err)
	}
	p.compiled.Store(t, compiled)
	return compiled, nil
}

type compiler struct {
	plans   *Plans
	started map[reflect.Type]*plan // so that a recursive type ends
}

func (c compiler) compile(t reflect.Type) (*plan, error) {
	if p, ok := c.started[t]; ok {
		return p, nil
	}
	p := new(plan)
	c.started[t] = p
	if c.plans.Purpose == Inspection {
		defer parsed(p, t)
	}
	if own, err := c.marshaled(p, t); own || err != nil {
		return p, err
	}
	switch t.Kind() {
	case reflect.Struct:
		return p, c.structure(p, t)
	case reflect.Pointer:
		return p, c.pointer(p, t)
	case reflect.Slice, reflect.Array:
		return p, c.sequence(p, t)
	case reflect.Map:
		return p, c.dictionary(p, t)
	case reflect.Interface:
		return p, c.arbitrary(p, t)
	}
	return p, scalar(p, t)
}

// pathError says where in a value or a type the trouble is.
type pathError struct {
	path []string // innermost first
	err  error
}

func (e *pathError) Error() string {
	const shown = 8
	var path []string
	for i := len(e.path) - 1; i >= 0 && len(path) < shown; i-- {
		path = append(path, e.path[i])
	}
	return fmt.Sprintf("field %.200q: %v", strings.Join(path, "."), e.err)
}

func (e *pathError) Unwrap() error { return e.err }

func at(name string, err error) error {
	if inner, ok := errors.AsType[*pathError](err); ok {
		inner.path = append(inner.path, name)
		return inner
	}
	return &pathError{path: []string{name}, err: err}
}

// mismatch names the types and never the value, since errors get logged.
func mismatch(value bson.RawValue, target reflect.Value) error {
	return fmt.Errorf("this BSON %s does not fit a Go %s", value.Type, target.Type())
}
