package document

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Merge applies to stored what changed between before and after, which are the
// stored document as a Go type saw it and as a handler left it. The shape is
// that of the Go type, or nil.
//
//   - A value that the handler left alone keeps its stored bytes, or stays absent.
//   - A changed value keeps its stored BSON type if it fits, and a new one takes that of its neighbours.
//   - Fields that the type does not know are in neither before nor after. They
//     stay with their nested document, also when the handler moves it.
//
// Where it cannot tell which document such a field belongs to, or a number no
// longer fits any BSON type, Merge returns an error that names the field.
func Merge(stored, before, after []byte, shape *Shape) (bson.Raw, error) {
	return new(merger).merge(stored, before, after, shape)
}

// Restore is [Merge] for documents that differ from stored only by what was left
// out of both. It puts that back, and changes the type of no value.
func Restore(stored, before, after []byte) (bson.Raw, error) {
	return (&merger{keepTypes: true}).merge(stored, before, after, nil)
}

func (m *merger) merge(stored, before, after []byte, shape *Shape) (bson.Raw, error) {
	m.precedents.root, m.after = source{Value(stored), Value(before), shape}, Value(after)
	m.out.buf = make([]byte, 4, len(stored)+max(len(after)-len(before), 0)+32)
	m.members(m.precedents.root, m.after, shape, nil)
	if m.err != nil {
		return nil, m.err
	}
	return m.out.Done(), nil
}

// Reapply returns the members of changes, each merged with its stored value.
func Reapply(stored, before, changes []byte, shape *Shape) (bson.Raw, error) {
	merged, err := Merge(stored, before, Overlay(before, changes), shape)
	if err != nil {
		return nil, err
	}
	out, results := New(len(changes)+32), newIndex(merged)
	for name, value := range Members(changes) {
		// A zero that is set where nothing is stored looks to Merge like no change.
		if result := results.get(name); !Absent(result) {
			value = result
		}
		out.Copy(name, value)
	}
	return out.Done(), nil
}

// merger writes the merged document. Each method takes the source that a value
// comes from, the value as the handler left it, and what trace found out about
// it. Without a trace, everything is where it was.
type merger struct {
	out        Builder
	path       []step
	precedents precedents
	keepTypes  bool
	err        error

	after bson.RawValue
	// top is the trace of the whole document. It is made when the first changed document or list is met.
	top     *change
	checked bool
}

// traceOf returns what is known of a member of the document being written.
func (m *merger) traceOf(parent *change, name []byte, value bson.RawValue) *change {
	if !isContainer(value) {
		return nil
	}
	if len(m.path) > 0 {
		return parent.member(name)
	}
	if !m.checked && !inPlace(m.precedents.root, m.after, value.Type) {
		top, err := trace(m.precedents.root, m.after)
		m.top, m.err = top, cmp.Or(m.err, err)
	}
	m.checked = true
	return m.top.member(name)
}

func (m *merger) members(from source, after bson.RawValue, shape *Shape, traced *change) {
	had, was, now := newIndex(from.stored.Value), newIndex(from.before.Value), newIndex(after.Value)
	var renamed []string
	unmatched := len(body(after.Value)) // the bytes of the members that are not stored
	for name, stored := range Members(from.stored.Value) {
		seen, before := from.shape.seenIn(&was, name)
		if !bytes.Equal(seen, name) {
			renamed = append(renamed, string(seen))
		}
		value := now.get(seen)
		if value.Type != 0 {
			unmatched -= len(seen) + 2 + len(value.Value)
		}
		if before.Equal(value) {
			m.out.Copy(name, stored)
		} else if value.Type != 0 {
			m.value(stepInto(after.Type, shape, name), source{stored, before, from.shape.inside(seen)}, value, shape.inside(seen), m.traceOf(traced, seen, value))
		}
	}
	if unmatched == 0 {
		return
	}
	for name, value := range Members(after.Value) {
		if had.get(name).Type == 0 && !slices.Contains(renamed, string(name)) && !same(was.get(name), value) {
			m.value(stepInto(after.Type, shape, name), source{}, value, shape.inside(name), m.traceOf(traced, name, value))
		}
	}
}

func (m *merger) elements(from source, after bson.RawValue, shape *Shape, traced *change) {
	stored, before, i := body(from.stored.Value), body(from.before.Value), 0
	for name, value := range Members(after.Value) {
		var origin source
		var inner *change
		if traced != nil {
			origin, inner = traced.elements[i].source(), traced.elements[i].change
		} else {
			_, origin.stored, _ = stored.next()
			_, origin.before, _ = before.next()
			origin.shape = from.shape.inside(nil)
		}
		if i++; inner == nil && origin.before.Equal(value) {
			m.out.Copy(name, origin.stored)
		} else {
			m.value(step{name, true}, origin, value, shape.inside(nil), inner)
		}
	}
}

func (m *merger) value(at step, from source, after bson.RawValue, shape *Shape, traced *change) {
	if traced != nil && isDocument(after) {
		from = traced.origin.sourceOrNone()
	}
	switch {
	case m.err != nil:
	case m.top == nil && after.Type == bson.TypeArray && shape != nil && shape.Static && from.stored.Type == after.Type && from.before.Type == after.Type:
		// A list changes without a trace only if the type writes it just as it is stored.
		m.out.Copy(at.name, after)
	case traced == nil && same(from.before, after):
		m.out.Copy(at.name, from.stored)
	case !isContainer(after) || after.Type == bson.TypeArray && (from.stored.Type == bson.TypeBinary || Absent(from.stored) && shape != nil && shape.Custom):
		// A Go array of bytes is written as a list, and may be stored as binary.
		m.scalar(at, from, after, shape)
	default:
		if !from.holds(after.Type) {
			from = source{}
		}
		m.container(at, from, after, shape, traced)
	}
}

func (m *merger) container(at step, from source, after bson.RawValue, shape *Shape, traced *change) {
	m.path = append(m.path, at)
	start := m.out.Copy(at.name, bson.RawValue{Type: after.Type, Value: after.Value[:4]}).Len() - 4
	if isDocument(after) {
		m.members(from, after, shape, traced)
	} else {
		m.elements(from, after, shape, traced)
	}
	m.out.end(start)
	m.path = m.path[:len(m.path)-1]
}

func (m *merger) scalar(at step, from source, after bson.RawValue, shape *Shape) {
	if m.keepTypes {
		from = source{}
	} else if Absent(from.stored) && !Absent(after) {
		from = m.precedents.of(m.path, at, shape, after)
	}
	start := m.out.Len()
	buf := m.out.Copy(at.name, bson.RawValue{}).buf
	value, err := from.conform(buf[len(buf):], after)
	if err != nil {
		m.err = fmt.Errorf("field %.200q: %w", pathText(append(m.path, at)), err)
	}
	m.out.buf = append(buf, value.Value...)
	m.out.buf[start] = byte(value.Type)
}

func pathText(path []step) string {
	names := make([]string, len(path))
	for i, s := range path {
		names[i] = string(s.name)
	}
	return strings.Join(names, ".")
}
